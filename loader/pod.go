package loader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/policy"
)

// Pod is one interface of a pod: a Sandbox, and the name of the CNI Network that made the
// interface. Once it is added, its Target can be given a limit.
type Pod = record.Pod

// AddPod makes a pod known, and gives it a limit for each direction that has one in limits, in
// place of those of an earlier AddPod. If it fails, nothing is left of the pod.
func (l *Loader) AddPod(ctx context.Context, pod Pod, limits map[policy.Direction]policy.Limit) (changes []Change, err error) {
	if err := checkTarget(pod.Target()); err != nil {
		return nil, err
	}
	err = l.write(ctx, func(s *enforce.Session) error {
		ns, err := s.Open(pod.Netns)
		if err != nil {
			return fmt.Errorf("%s: %w", pod.Target(), err)
		}
		pod.Cookie, pod.Inode, pod.Added = ns.Cookie, ns.Inode, time.Now()
		var requests []Request
		for _, direction := range record.Directions {
			if limit, ok := limits[direction]; ok {
				requests = append(requests, Request{
					Target: pod.Target(), Direction: direction, Edit: Replace(limit), Source: Source{Origin: FromCNI}, Pod: &pod,
				})
			} else if rec := s.Store.Load(record.PodID(pod, direction)); rec.Current != nil && rec.Current.Source.Origin == FromCNI {
				if err := s.Remove(rec); err != nil {
					return err
				}
			}
		}
		if err = s.Store.SavePod(pod); err == nil {
			changes, err = apply(s, requests, ApplyOptions{SkipSweep: true})
		}
		if err != nil {
			return errors.Join(err, removePod(s, pod))
		}
		return nil
	})
	return changes, err
}

// RemovePod removes a pod, of which it needs the ID and Interface, and its limits. It succeeds if
// the pod is unknown or its namespace is gone.
func (l *Loader) RemovePod(ctx context.Context, pod Pod) error {
	return l.write(ctx, func(s *enforce.Session) error { return removePod(s, pod) })
}

func removePod(s *enforce.Session, pod Pod) error {
	for _, direction := range record.Directions {
		if err := s.Remove(s.Store.Load(record.PodID(pod, direction))); err != nil {
			return err
		}
	}
	return s.Store.DeletePod(pod)
}

// PodStatus returns the limits of a pod, of which it needs the ID and Interface.
func (l *Loader) PodStatus(ctx context.Context, pod Pod) ([]Status, error) {
	return l.statusOf(ctx, func(*enforce.Session) ([]record.ID, error) {
		return []record.ID{record.PodID(pod, policy.Egress), record.PodID(pod, policy.Ingress)}, nil
	})
}

// Pods lists the pods that have been added, the newest first.
func (l *Loader) Pods() ([]Pod, error) { return l.store.Pods() }
