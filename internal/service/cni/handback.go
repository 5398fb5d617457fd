package cni

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/containernetworking/cni/libcni"

	"github.com/nettb/nettb/loader"
)

// handBack has the standard plugin, if it is chained, limit pods as it would have when they started.
// A pod that it cannot limit must not hold up an uninstall, and is only logged.
func (i *Installer) handBack(ctx context.Context, pods []loader.Pod) {
	list, entry, err := i.entry(standardType)
	if err != nil {
		return
	}
	for _, a := range i.Attachments(list.Name) {
		if !slices.ContainsFunc(pods, a.Is) {
			continue
		}
		if err := i.addStandard(ctx, list, entry, a); err != nil {
			log.Printf("warning: the standard plugin limits %s only once it is recreated: %v", a.Pod().Target(), err)
		}
	}
}

func (i *Installer) addStandard(ctx context.Context, list *libcni.NetworkConfigList, entry *libcni.PluginConfig, a Attachment) error {
	var input object
	err := json.Unmarshal(entry.Bytes, &input)
	if err != nil {
		return err
	}
	var noted struct{ Result, CapabilityArgs json.RawMessage }
	err = json.Unmarshal(a.note, &noted)
	input["name"], _ = json.Marshal(list.Name)
	input["cniVersion"], _ = json.Marshal(list.CNIVersion)
	input["prevResult"] = noted.Result
	if entry.Network.Capabilities["bandwidth"] {
		input["runtimeConfig"] = noted.CapabilityArgs
	}
	stdin, failure := json.Marshal(input)
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	program, err := os.Open(filepath.Join(i.BinDir, standardType))
	if err != nil {
		return err
	}
	defer program.Close()
	// It runs in the node's root, as it may need libraries that a container lacks.
	cmd := exec.CommandContext(ctx, "/proc/self/fd/3")
	cmd.ExtraFiles, cmd.SysProcAttr, cmd.Dir = []*os.File{program}, &syscall.SysProcAttr{Chroot: "/proc/1/root"}, "/"
	cmd.Env = []string{"CNI_COMMAND=ADD", "CNI_CONTAINERID=" + a.ContainerID, "CNI_NETNS=" + a.Netns, "CNI_IFNAME=" + a.IfName, "CNI_PATH=" + i.BinDir}
	cmd.Stdin = bytes.NewReader(stdin)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}
