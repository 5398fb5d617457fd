package cni

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/containernetworking/cni/libcni"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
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

	note []byte
}

// ResultsDir is the folder that gains a file whenever the runtime has added a pod.
func (i *Installer) ResultsDir() string { return filepath.Join(i.CacheDir, "results") }

// Attachments lists a network's pods that the runtime has added, and whose namespace is still there.
func (i *Installer) Attachments(network string) (attachments []Attachment) {
	files, _ := os.ReadDir(i.ResultsDir())
	for _, file := range files {
		var a Attachment
		a.note, _ = os.ReadFile(filepath.Join(i.ResultsDir(), file.Name()))
		if json.Unmarshal(a.note, &a) != nil || a.Kind != libcni.CNICacheV1 || a.NetworkName != network {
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

// Is reports whether the attachment is that of a pod.
func (a Attachment) Is(pod loader.Pod) bool {
	return pod.ID == a.ContainerID && pod.Interface == a.IfName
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
	conf.limits = n.askedBy(a).Effective()
	// The standard plugin's qdiscs go first, as they are where nettb's belong.
	if a.hadLimiter() {
		if err := errors.Join(removeStandardQdiscs(pod), removeStandardDevice(pod)); err != nil {
			return fmt.Errorf("remove the standard bandwidth plugin's limit: %w", err)
		}
	}
	_, err := conf.within(pod).addPod(ctx, pod)
	return err
}

// askedBy passes over a rate or a burst that an ADD would have refused, and keeps the others. The pod
// runs already, and unless it is adopted its namespace's limits cannot hold it.
func (n *Network) askedBy(a Attachment) label.Limits {
	asked, limits := n.entry.over(a.CapabilityArgs.Bandwidth), maps.Clone(n.Limits)
	for direction, limit := range limits {
		buckets := asked.buckets(direction)
		for _, shared := range []policy.Bucket{buckets.Shared, {Rate: buckets.Shared.Rate}} {
			if limit.Shared = shared; limit.Validate(direction) == nil {
				limits[direction] = limit
				break
			}
		}
	}
	return limits
}

// hadLimiter counts nettb-cni in, as an uninstall hands its pods to the standard plugin.
func (a Attachment) hadLimiter() bool {
	list, err := libcni.NetworkConfFromBytes(a.Config)
	return err == nil && slices.ContainsFunc(list.Plugins, isLimiter)
}
