package target

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/policy"
)

// pod is the target pod:NAMESPACE/NAME.
type pod struct{ plain }

// locate prefers the very name, and otherwise takes any interface of a pod that has no eth0.
func (pod) locate(l *Locator, target policy.Target, direction policy.Direction) ([]Location, error) {
	pods, err := l.Store.Pods()
	if err != nil {
		return nil, err
	}
	for _, matches := range []func(record.Pod) bool{
		func(p record.Pod) bool { return p.Target() == target },
		func(p record.Pod) bool {
			return p.Name == target.Owner && (target.Interface == "" || target.Interface == p.Interface)
		},
	} {
		if i := slices.IndexFunc(pods, matches); i >= 0 {
			return l.inPod(pods[i], direction)
		}
	}
	return nil, fmt.Errorf("%s %w, or did not go through nettb-cni", target, ErrAbsent)
}

// entrances passes over a pod that is on its way out.
func (pod) entrances(l *Locator, sender policy.Sender, _ *netdev.Namespace) (sides []Side, err error) {
	pods, err := l.Store.Pods()
	for _, p := range pods {
		if sender.Covers(p.Target()) {
			found, _ := l.inPod(p, policy.Egress)
			sides = append(sides, outsideOf(found)...)
		}
	}
	return sides, err
}

// LocatePod is Locate for the very pod, as two may have one name for a while.
func (l *Locator) LocatePod(p record.Pod, direction policy.Direction) ([]Location, error) {
	found, err := l.inPod(p, direction)
	return l.orPending(p.Target(), direction, found, err)
}

func (l *Locator) inPod(p record.Pod, direction policy.Direction) ([]Location, error) {
	ns, err := l.namespaceOf(p)
	if errors.Is(err, netdev.ErrUnreachable) {
		return nil, fmt.Errorf("%s %w", p.Target(), ErrStopped)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", p.Target(), err)
	}
	return l.inSandbox(ns, Location{ID: record.PodID(p, direction), Target: p.Target(), Direction: direction, Sandbox: p.Sandbox})
}

// IsPodGone reports whether no path leads to the pod's namespace any more.
func (l *Locator) IsPodGone(p record.Pod) bool {
	_, err := l.namespaceOf(p)
	return errors.Is(err, netdev.ErrUnreachable)
}

func (l *Locator) namespaceOf(p record.Pod) (*netdev.Namespace, error) {
	return l.Find(netdev.NamespaceID{Cookie: p.Cookie, Inode: p.Inode, Path: p.Netns})
}
