package cni

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/containernetworking/cni/libcni"

	"github.com/nettb/nettb/loader"
)

// Attachment is what a runtime has noted on adding a pod's interface. containerd and CRI-O both
// leave that to libcni, whose own reader drops the result, where older versions name the namespace.
type Attachment struct {
	Kind, ContainerID, IfName, NetworkName, Netns string
	// Config is the network's list as it was then.
	Config         []byte
	CNIArgs        [][2]string
	CapabilityArgs struct{ Bandwidth settings }
	Result         struct {
		Interfaces []struct{ Name, Sandbox string }
	}
}

// ResultsDir is the folder that gains a file whenever the runtime has added a pod.
func ResultsDir(cacheDir string) string { return filepath.Join(cacheDir, "results") }

// Attachments lists the network's pods that the runtime has added, and whose namespace is still there.
func (n *Network) Attachments(cacheDir string) (attachments []Attachment) {
	files, _ := os.ReadDir(ResultsDir(cacheDir))
	for _, file := range files {
		var a Attachment
		data, _ := os.ReadFile(filepath.Join(ResultsDir(cacheDir), file.Name()))
		if json.Unmarshal(data, &a) != nil || a.Kind != libcni.CNICacheV1 || a.NetworkName != n.Name {
			continue
		}
		for _, made := range a.Result.Interfaces {
			a.Netns = cmp.Or(a.Netns, made.Sandbox)
		}
		if _, err := os.Stat(a.Netns); err == nil {
			attachments = append(attachments, a)
		}
	}
	return attachments
}

// Pod names the attachment as an ADD would have.
func (a Attachment) Pod() loader.Pod {
	args := map[string]string{}
	for _, pair := range a.CNIArgs {
		args[pair[0]] = pair[1]
	}
	return loader.Pod{
		Sandbox: loader.Sandbox{ID: a.ContainerID, Name: podName(a.ContainerID, args), Netns: a.Netns, Interface: a.IfName},
		Network: a.NetworkName,
	}
}

// Adopt does for a running pod what its ADD would have done, had the plugin been chained.
func (n *Network) Adopt(ctx context.Context, a Attachment) error {
	conf, pod := n.entry, a.Pod()
	limits, err := conf.over(a.CapabilityArgs.Bandwidth).toLimits()
	if err != nil {
		return err
	}
	conf.limits = limits.Effective()
	// The standard plugin's qdiscs go first, as they are where nettb's belong.
	if a.hasStandardPlugin() {
		if err := errors.Join(removeStandardQdiscs(pod), removeStandardDevice(pod)); err != nil {
			return fmt.Errorf("remove the standard bandwidth plugin's limit: %w", err)
		}
	}
	_, err = conf.loader().AddPod(ctx, pod, conf.limitsFor(pod))
	return err
}

func (a Attachment) hasStandardPlugin() bool {
	list, err := libcni.NetworkConfFromBytes(a.Config)
	return err == nil && slices.ContainsFunc(list.Plugins, func(plugin *libcni.PluginConfig) bool { return plugin.Network.Type == standardType })
}
