package cni

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/containernetworking/cni/libcni"
)

// replacesKey marks an entry that was the standard plugin's before install took it over.
const replacesKey = "replaces"

const uninstallUsage = `Usage: nettb-cni uninstall [flags]

Takes this plugin out of the node's networks, so that pods can start once the
program is deleted. An entry that install took over from the standard bandwidth
plugin goes back to it. Running pods keep their limits.

`

func runUninstall(args []string) int {
	flags := flag.NewFlagSet("nettb-cni uninstall", flag.ContinueOnError)
	conf := flags.String("conf", DefaultConf, "`path` of a network's list, or of a folder of them")
	if status, mayRun := parseFlags(flags, uninstallUsage, args); !mayRun {
		return status
	}
	if err := unchainAll(*conf); err != nil {
		log.Print(err)
		return exitFailed
	}
	return 0
}

// unchainAll takes every list in a folder, as any of them may become the first.
func unchainAll(conf string) error {
	info, err := os.Stat(conf)
	if err != nil {
		return err
	}
	paths := []string{conf}
	if info.IsDir() {
		paths, err = libcni.ConfFiles(conf, []string{".conf", ".conflist", ".json"})
	}
	for _, path := range paths {
		// A link that leads nowhere is no network.
		if failure := unchain(path); failure != nil && !errors.Is(failure, os.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("%s: %w", path, failure))
		}
	}
	return err
}

func unchain(path string) error {
	if err := checkDropIns(path, pluginType); err != nil {
		return err
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(path)
	if err != nil || !bytes.Contains(data, []byte(pluginType)) {
		return err
	}
	if data, err = unchained(data); data == nil {
		return err
	}
	if err := replaceFile(path, bytes.NewReader(data), info.Mode().Perm()); err != nil {
		return err
	}
	log.Printf("unchained in %s", path)
	return nil
}

// unchained returns the list without the plugin, or nil if it is not in there.
func unchained(data []byte) ([]byte, error) {
	var list object
	var parsed struct{ Plugins []object }
	if err := errors.Join(json.Unmarshal(data, &list), json.Unmarshal(data, &parsed)); err != nil {
		return nil, fmt.Errorf("take nettb-cni out of it by hand, as it is not a list of plugins: %w", err)
	}
	kept, wasChained := []object{}, false
	for _, entry := range parsed.Plugins {
		if string(entry["type"]) == `"`+pluginType+`"` {
			wasChained = true
			if entry[replacesKey] == nil {
				log.Print("no plugin takes its place: chain the standard bandwidth plugin if pods' annotations are to hold")
				continue
			}
			if without := withAnnotations(entry, false); without != nil {
				entry = without
			}
			entry["type"] = entry[replacesKey]
			delete(entry, replacesKey)
		}
		kept = append(kept, entry)
	}
	if !wasChained {
		return nil, nil
	}
	var err error
	if list["plugins"], err = json.Marshal(kept); err != nil {
		return nil, err
	}
	data, err = json.MarshalIndent(list, "", "  ")
	return append(data, '\n'), err
}
