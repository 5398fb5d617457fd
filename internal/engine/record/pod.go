package record

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/nettb/nettb/policy"
)

const usualPodInterface = "eth0"

// Sandbox is the network namespace of a container or a pod.
type Sandbox struct {
	ID    string `json:"id"`    // the runtime's
	Name  string `json:"name"`  // a container's name, or a pod's NAMESPACE/NAME
	Netns string `json:"netns"` // a path to the namespace
	// Interface is the pod's interface. A container's limit covers all of its interfaces.
	Interface string `json:"interface,omitempty"`
}

// Pod is one interface of a pod. Once it is added, it can be a target, with or without a limit yet.
// Its file has no layout number: it is still in layout 1.
type Pod struct {
	Sandbox
	// Network is the name of the CNI network that made the interface.
	Network string `json:"network"`

	// These are set when the pod is added.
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

// SavePod stores a pod. It needs the lock.
func (s Store) SavePod(pod Pod) error { return s.pods.Write(podKey(pod), pod) }

// DeletePod forgets a pod, of which it needs the ID and Interface. It needs the lock.
func (s Store) DeletePod(pod Pod) error { return s.pods.Delete(podKey(pod)) }

// Pods lists the pods that can be read, the newest first.
func (s Store) Pods() ([]Pod, error) {
	keys, err := s.pods.IDs()
	var pods []Pod
	for _, key := range keys {
		if pod, err := s.pods.Read(key); err == nil {
			pods = append(pods, pod)
		} else if errors.Is(err, os.ErrPermission) {
			return nil, err
		}
	}
	slices.SortFunc(pods, func(a, b Pod) int { return b.Added.Compare(a.Added) })
	return pods, err
}

// ForgetPods deletes the pods that have no limit left, and are gone or damaged. It needs the lock.
func (s Store) ForgetPods(isGone func(Pod) bool) error {
	keys, err := s.pods.IDs()
	for _, key := range keys {
		hasLimit := func(direction policy.Direction) bool { return s.Load(idOf(key, direction)).Exists() }
		if pod, damage := s.pods.Read(key); (damage != nil || isGone(pod)) && !slices.ContainsFunc(Directions, hasLimit) {
			err = errors.Join(err, s.pods.Delete(key))
		}
	}
	return err
}
