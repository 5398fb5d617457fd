package cni

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/containernetworking/cni/libcni"
)

const (
	standardType = "bandwidth"
	newEntry     = `{"type": "` + pluginType + `", "capabilities": {"bandwidth": true}}`
)

// object keeps the values that it does not change exactly as they are.
type object map[string]json.RawMessage

// chain puts the plugin into the list at Conf, or into the first one in that folder.
func (i *Installer) chain() error {
	path, err := findList(i.Conf)
	if err != nil {
		return err
	}
	if err := checkDropIns(path, standardType, pluginType); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if data, err = i.chained(data); data != nil {
		if err = replaceFile(path, bytes.NewReader(data), info.Mode().Perm()); err == nil {
			log.Printf("chained in %s", path)
			i.writes++
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// findList picks the file that containerd and CRI-O would, and follows a link to it.
func findList(conf string) (string, error) {
	if info, err := os.Stat(conf); err == nil && info.IsDir() {
		files, err := libcni.ConfFiles(conf, []string{".conf", ".conflist", ".json"})
		if err != nil {
			return "", err
		} else if len(files) == 0 {
			return "", fmt.Errorf("%s holds no network; install the cluster's network plugin, or name its list with --conf", conf)
		}
		conf = slices.Min(files)
	}
	return filepath.EvalSymlinks(conf)
}

// chained returns the list with the plugin in it, or nil if it is there already.
func (i *Installer) chained(data []byte) ([]byte, error) {
	parsed, err := libcni.NetworkConfFromBytes(data)
	switch {
	case err != nil:
		return nil, err
	case len(parsed.Plugins) == 0:
		return nil, errors.New(`it has no "plugins" to chain to; make it a .conflist, or name one with --conf`)
	case !slices.Contains(supportedVersions.SupportedVersions(), parsed.CNIVersion):
		return nil, fmt.Errorf("its cniVersion is %q, and nettb-cni needs one of %v", parsed.CNIVersion, supportedVersions.SupportedVersions())
	}
	if err := i.checkBinDir(parsed); err != nil {
		return nil, err
	}
	var list object
	var entries []json.RawMessage
	if err := errors.Join(json.Unmarshal(data, &list), json.Unmarshal(list["plugins"], &entries)); err != nil {
		return nil, err
	}
	at := slices.IndexFunc(parsed.Plugins, isLimiter)
	isChained := at >= 0 && parsed.Plugins[at].Network.Type == pluginType
	switch {
	case at < 0:
		at, entries = len(entries), append(entries, json.RawMessage(newEntry))
	case slices.ContainsFunc(parsed.Plugins[at+1:], isLimiter):
		return nil, errors.New("it has two bandwidth or nettb-cni entries; keep one")
	case !isChained:
		if entries[at], err = retyped(entries[at]); err != nil {
			return nil, err
		}
	}
	var entry object
	if err := json.Unmarshal(entries[at], &entry); err != nil {
		return nil, err
	} else if entry = withAnnotations(entry, true); i.AsksForAnnotations && entry != nil {
		entries[at], _ = json.Marshal(entry)
	} else if isChained {
		return nil, nil
	}
	if list["plugins"], err = json.Marshal(entries); err != nil {
		return nil, err
	}
	data, err = json.MarshalIndent(list, "", "  ")
	return append(data, '\n'), err
}

func isLimiter(plugin *libcni.PluginConfig) bool {
	return plugin.Network.Type == standardType || plugin.Network.Type == pluginType
}

// retyped takes over the standard plugin's entry, unless its settings would fail every ADD.
func retyped(data json.RawMessage) (json.RawMessage, error) {
	if _, err := readConfig(data); err != nil {
		return nil, fmt.Errorf("its bandwidth entry: %w", err)
	}
	var entry object
	if err := json.Unmarshal(data, &entry); err != nil {
		return nil, err
	}
	entry[replacesKey], entry["type"] = json.RawMessage(`"`+standardType+`"`), json.RawMessage(`"`+pluginType+`"`)
	return json.Marshal(entry)
}
