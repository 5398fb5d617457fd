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
	return loader.Pod{
		Sandbox: loader.Sandbox{ID: args.ContainerID, Name: podName(args), Netns: args.Netns, Interface: args.IfName},
		Network: net.Name,
	}
}

// podName reads CNI_ARGS itself, as types.LoadArgs fails over pairs that are meant for other plugins.
func podName(args *skel.CmdArgs) string {
	values := map[string]string{}
	for pair := range strings.SplitSeq(args.Args, ";") {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	name := values["K8S_POD_NAMESPACE"] + "/" + values["K8S_POD_NAME"]
	if target, err := policy.ParseTarget("pod:" + name); err == nil && target.Owner == name {
		return name
	}
	return namelessPrefix + args.ContainerID[:min(len(args.ContainerID), longestID)]
}
