package loader

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/policy"
)

const usualPodInterface = "eth0"

// Pod is one interface of a pod. Once it is added, it can be a target, with or without a limit yet.
type Pod struct {
	Sandbox
	// Network is the name of the CNI network that made the interface.
	Network string `json:"network"`

	// These are set by AddPod.
	Cookie uint64    `json:"cookie"`
	Inode  uint64    `json:"inode"`
	Added  time.Time `json:"added"`
}

// Target returns the pod's name as a target. It includes the interface unless that is eth0.
func (p Pod) Target() policy.Target {
	target := policy.Target{Kind: policy.Pod, Owner: p.Name}
	if p.Interface != usualPodInterface {
		target.Interface = p.Interface
	}
	return target
}

func (p Pod) id() string { return "pod-" + digest(p.ID, p.Interface) }

func (p Pod) limitID(direction policy.Direction) string { return p.id() + "-" + direction.String() }

func (p Pod) namespace() netdev.NamespaceID {
	return netdev.NamespaceID{Cookie: p.Cookie, Inode: p.Inode, Path: p.Netns}
}

// AddPod makes a pod known, and gives it a limit for each direction that has one in limits, in
// place of those of an earlier AddPod. If it fails, nothing is left of the pod.
func (l *Loader) AddPod(ctx context.Context, pod Pod, limits map[policy.Direction]policy.Limit) (changes []Change, err error) {
	err = l.write(ctx, func(s *session) error {
		ns, err := s.finder.Open(pod.Netns)
		if err != nil {
			return fmt.Errorf("%s: %w", pod.Target(), err)
		}
		pod.Cookie, pod.Inode, pod.Added = ns.Cookie, ns.Inode, time.Now()
		var requests []Request
		for _, direction := range directions {
			if limit, ok := limits[direction]; ok {
				requests = append(requests, Request{
					Target: pod.Target(), Direction: direction, Edit: Replace(limit), Source: Source{Origin: FromCNI}, Pod: &pod,
				})
			} else if rec, _ := s.load(pod.limitID(direction)); rec.Current != nil && rec.Current.Source.Origin == FromCNI {
				if err := s.remove(rec); err != nil {
					return err
				}
			}
		}
		if err = s.pods.Write(pod.id(), pod); err == nil {
			changes, err = s.apply(ctx, requests, ApplyOptions{SkipSweep: true})
		}
		if err != nil {
			return errors.Join(err, s.removePod(pod))
		}
		return nil
	})
	return changes, err
}

// RemovePod removes a pod, of which it needs the ID and Interface, and its limits. It succeeds if
// the pod is unknown or its namespace is gone.
func (l *Loader) RemovePod(ctx context.Context, pod Pod) error {
	return l.write(ctx, func(s *session) error { return s.removePod(pod) })
}

func (s *session) removePod(pod Pod) error {
	for _, direction := range directions {
		rec, err := s.load(pod.limitID(direction))
		if err == nil {
			err = s.remove(rec)
		}
		if err != nil {
			return err
		}
	}
	return s.pods.Delete(pod.id())
}

// PodStatus returns the limits of a pod, of which it needs the ID and Interface.
func (l *Loader) PodStatus(ctx context.Context, pod Pod) ([]Status, error) {
	return l.inspectAll(ctx, func(*session) ([]string, error) {
		return []string{pod.limitID(policy.Egress), pod.limitID(policy.Ingress)}, nil
	})
}

// Pods lists the pods that have been added, the newest first.
func (l *Loader) Pods() ([]Pod, error) {
	ids, err := l.pods.IDs()
	var pods []Pod
	for _, id := range ids {
		if pod, err := l.pods.Read(id); err == nil {
			pods = append(pods, pod)
		} else if errors.Is(err, os.ErrPermission) {
			return nil, err
		}
	}
	slices.SortFunc(pods, func(a, b Pod) int { return b.Added.Compare(a.Added) })
	return pods, err
}

// findPod prefers the very name, and otherwise takes any interface of a pod that has no eth0.
func (s *session) findPod(request Request) (Pod, error) {
	if request.Pod != nil {
		return *request.Pod, nil
	}
	pods, err := s.Pods()
	if err != nil {
		return Pod{}, err
	}
	wanted := request.Target
	for _, matches := range []func(Pod) bool{
		func(pod Pod) bool { return pod.Target() == wanted },
		func(pod Pod) bool {
			return pod.Name == wanted.Owner && (wanted.Interface == "" || wanted.Interface == pod.Interface)
		},
	} {
		if i := slices.IndexFunc(pods, matches); i >= 0 {
			return pods[i], nil
		}
	}
	return Pod{}, fmt.Errorf("%s %w, or did not go through nettb-cni", wanted, ErrAbsent)
}
