package cni

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"

	"github.com/nettb/nettb/loader"
)

// del fails only if a limit is left, which the runtime's next try may remove.
func del(args *skel.CmdArgs) error {
	var net network
	if decode(args.StdinData, &net) != nil || net.validate() != nil {
		return nil // with such a stateDir, no ADD has made anything
	}
	l, pod := net.loader(), podOf(args, net)
	err := errors.Join(removePod(l, pod), removeStandardDevice(pod))
	if err == nil {
		return nil
	}
	left, _ := l.PodStatus(context.Background(), pod)
	if slices.ContainsFunc(left, func(limit loader.Status) bool { return !limit.IsUnreadable }) {
		return err
	}
	log.Printf("warning: %v", err)
	return nil
}

func removePod(l *loader.Loader, pod loader.Pod) error {
	ctx, cancel := waitFor(patience)
	defer cancel()
	if err := l.RemovePod(ctx, pod); err != nil {
		return fmt.Errorf("remove %s: %w", pod.Target(), err)
	}
	return nil
}

// collect is GC. It removes this network's pods that the runtime does not list, as many as it can.
func collect(args *skel.CmdArgs) error {
	var conf struct {
		network
		Valid []types.GCAttachment `json:"cni.dev/valid-attachments"`
		// The first edition of the 1.1 specification had this name for the list.
		AlsoValid []types.GCAttachment `json:"cni.dev/attachments"`
	}
	if err := decode(args.StdinData, &conf); err != nil {
		return err
	}
	l, valid := conf.loader(), slices.Concat(conf.Valid, conf.AlsoValid)
	pods, err := l.Pods()
	for _, pod := range pods {
		if pod.Network == conf.Name && !slices.Contains(valid, types.GCAttachment{ContainerID: pod.ID, IfName: pod.Interface}) {
			err = errors.Join(err, removePod(l, pod))
		}
	}
	return err
}
