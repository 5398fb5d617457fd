package cni

import (
	"strings"

	"github.com/containernetworking/cni/pkg/skel"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// A container that the runtime does not name is pod:cni/ID.
const namelessPrefix, longestID = "cni/", 64

func podOf(args *skel.CmdArgs, net network) loader.Pod {
	// types.LoadArgs would fail over pairs that are meant for other plugins.
	values := map[string]string{}
	for pair := range strings.SplitSeq(args.Args, ";") {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	return loader.Pod{
		Sandbox: loader.Sandbox{ID: args.ContainerID, Name: podName(args.ContainerID, values), Netns: args.Netns, Interface: args.IfName},
		Network: net.Name,
	}
}

func podName(id string, args map[string]string) string {
	name := args["K8S_POD_NAMESPACE"] + "/" + args["K8S_POD_NAME"]
	if target, err := policy.ParseTarget("pod:" + name); err == nil && target.Owner == name {
		return name
	}
	return namelessPrefix + id[:min(len(id), longestID)]
}
