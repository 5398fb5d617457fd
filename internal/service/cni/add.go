package cni

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/containernetworking/cni/pkg/ns"
	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	"github.com/containernetworking/cni/pkg/version"

	"github.com/nettb/nettb/loader"
)

// How long to wait for another writer. A pod with no limit is not held up for long.
const patience, patienceWithoutLimit = 45 * time.Second, 5 * time.Second

func waitFor(limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.Background(), limit,
		types.NewError(types.ErrTryAgainLater, fmt.Sprintf("another nettb has held the state folder for %s; try again", limit), ""))
}

func add(args *skel.CmdArgs) error {
	conf, err := readConfig(args.StdinData)
	if err != nil {
		return err
	}
	result, err := previousResult(args.StdinData)
	if err != nil {
		return err
	}
	// skel checks this too, but only after the work is done.
	if isOwn, _ := ns.CheckNetNS(args.Netns); isOwn {
		return types.NewError(types.ErrInvalidNetNS, "CNI_NETNS is the host's own network namespace; name the pod's", "")
	}
	pod := podOf(args, conf.network)
	if conf = conf.within(pod); len(conf.limits)+len(conf.asked) == 0 {
		register(conf.loader(), pod)
	} else if err := limit(conf, pod); err != nil {
		return err
	}
	return result.Print()
}

// previousResult returns what the plugins before this one made, in the config's version.
func previousResult(data []byte) (types.Result, error) {
	var conf types.PluginConf
	if err := decode(data, &conf); err != nil {
		return nil, err
	}
	if err := version.ParsePrevResult(&conf); err != nil {
		return nil, types.NewError(types.ErrDecodingFailure, err.Error(), "")
	}
	if conf.PrevResult == nil {
		return nil, invalidConfig(errors.New("there is no prevResult: list nettb-cni after the plugin that makes the pod's interface"))
	}
	return conf.PrevResult.GetAsVersion(conf.CNIVersion)
}

// register lets a pod get a limit later. The pod has asked for none, so it starts whatever happens.
func register(l *loader.Loader, pod loader.Pod) {
	ctx, cancel := waitFor(patienceWithoutLimit)
	defer cancel()
	if _, err := l.AddPod(ctx, pod, nil); err != nil {
		log.Printf("warning: `nettb set` will not find %s: %v", pod.Target(), err)
	}
}

func limit(conf config, pod loader.Pod) error {
	if _, err := os.Stat(pod.Netns); err != nil {
		return types.NewError(types.ErrInvalidNetNS, fmt.Sprintf("CNI_NETNS of %s: %v", pod.Target(), err), "")
	}
	ctx, cancel := waitFor(patience)
	defer cancel()
	changes, err := conf.addPod(ctx, pod)
	if errors.Is(err, loader.ErrAbsent) {
		return types.NewError(types.ErrInvalidEnvironmentVariables, fmt.Sprintf("CNI_IFNAME %s: %v", pod.Interface, err), "")
	}
	for _, change := range changes {
		for _, warning := range change.Warnings {
			log.Printf("warning: %s %s: %s", change.Target, change.Direction, warning)
		}
	}
	return err
}
