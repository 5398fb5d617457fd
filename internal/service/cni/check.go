package cni

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// errNotInForce is CHECK's error code. Those from 100 up are the plugin's own.
const errNotInForce = 100

func check(args *skel.CmdArgs) error {
	conf, err := readConfig(args.StdinData)
	if err != nil || len(conf.limits) == 0 {
		return err
	}
	pod := podOf(args, conf.network)
	found, err := conf.loader().PodStatus(context.Background(), pod)
	if err != nil {
		return err
	}
	_, isFollowed := conf.ceilings()
	for direction, wanted := range conf.limits {
		if fault := faultIn(found, direction, wanted, isFollowed); fault != "" {
			return types.NewError(errNotInForce, fmt.Sprintf("%s %s: %s", pod.Target(), direction, fault), "")
		}
	}
	return nil
}

// faultIn accepts a limit that an operator has changed, as long as the kernel holds it. Where an
// agent follows the annotations, those that the runtime passes may be out of date.
func faultIn(found []loader.Status, direction policy.Direction, wanted policy.Limit, isFollowed bool) string {
	i := slices.IndexFunc(found, func(s loader.Status) bool { return s.Direction == direction })
	switch {
	case isFollowed && (i < 0 || found[i].State != loader.Broken):
		return ""
	case i < 0:
		return "it has no limit; set one, or recreate the pod"
	case found[i].State == loader.Broken:
		return found[i].Reason
	case found[i].Source.Origin == loader.FromCNI && !found[i].Edited && !found[i].Limit.Equal(wanted):
		return "its limit is not the one in the network's config; recreate the pod"
	default:
		return ""
	}
}

// status tries what every ADD with a limit needs: the config, the state folder and the kernel.
func status(args *skel.CmdArgs) error {
	conf, err := readConfig(args.StdinData)
	if err == nil {
		err = Probe(conf.loader())
	}
	if err != nil {
		return types.NewError(types.ErrPluginNotAvailable, "cannot limit pods: "+err.Error(), "")
	}
	return nil
}

// Probe mounts the state folder's bpffs and loads the program, as an ADD with a limit would.
func Probe(l *loader.Loader) error {
	if err := tryMounting(state.Dir(l.StateDir())); err != nil {
		return err
	}
	return tryLoading()
}

// tryMounting takes the lock only the first time, so that a node which is busy adding pods stays ready.
func tryMounting(dir state.Dir) error {
	if dir.IsMounted() {
		return nil
	}
	ctx, cancel := waitFor(patience)
	defer cancel()
	unlock, err := dir.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	_, err = dir.Mount()
	return err
}

// tryLoading loads the program as a typical pod's limit would, and attaches it nowhere.
func tryLoading() error {
	bucket := policy.Bucket{Rate: policy.Rate{PerSecond: 1_000_000}}
	resolved, err := policy.Limit{Buckets: policy.Buckets{Shared: bucket}}.Resolve(policy.Queueing{Qdisc: policy.HTB})
	if err != nil {
		return err
	}
	set, program, err := maps.Load(maps.Config{Resolved: resolved, Serial: 1, MaxFlows: 1}, nil)
	if err != nil {
		return err
	}
	return errors.Join(program.Close(), set.Close())
}
