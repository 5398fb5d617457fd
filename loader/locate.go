package loader

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/nettb/nettb/internal/hook"
	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/policy"
)

// digest makes a name from outside fit for the bpffs.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:10])
}

// pendingID is the id of a limit that waits for its target.
func (s *session) pendingID(target policy.Target, direction policy.Direction) string {
	scope := ""
	if target.Kind == policy.Interface {
		scope = fmt.Sprint(s.finder.Own.Cookie)
	}
	return fmt.Sprintf("pending-%s-%s", digest(scope, target.String()), direction)
}

func isAbsence(err error) bool { return errors.Is(err, ErrAbsent) || errors.Is(err, ErrStopped) }

// locate finds what a request names. An absent target gives one location, with its absence set.
func (s *session) locate(ctx context.Context, request Request) (found []location, err error) {
	switch request.Target.Kind {
	case policy.Container:
		found, err = s.locateContainer(ctx, request)
	case policy.Pod:
		found, err = s.locatePod(request)
	default:
		found, err = s.locateInterfaces(request.Target, request.Direction)
	}
	if isAbsence(err) {
		id := s.pendingID(request.Target, request.Direction)
		return []location{{id: id, target: request.Target, direction: request.Direction, absence: err}}, nil
	}
	return found, err
}

func (s *session) locateInterfaces(target policy.Target, direction policy.Direction) ([]location, error) {
	ns, err := s.finder.OpenFor(target)
	switch {
	case errors.Is(err, os.ErrNotExist) && target.Kind == policy.Pid:
		return nil, fmt.Errorf("process %s %w", target.Owner, ErrAbsent)
	case errors.Is(err, os.ErrNotExist):
		return nil, fmt.Errorf("network namespace %s %w; `ip netns` lists them", target.Owner, ErrAbsent)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", target, err)
	case target.IsPattern():
		return matchInterfaces(ns, target, direction)
	}
	device, err := ns.Device(target.Interface)
	if errors.Is(err, netdev.ErrNoDevice) {
		return nil, fmt.Errorf("interface %s %w; `ip link` lists them", target, ErrAbsent)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", target, err)
	}
	return []location{atInterface(target, device, direction)}, nil
}

func matchInterfaces(ns *netdev.Namespace, pattern policy.Target, direction policy.Direction) ([]location, error) {
	devices, err := ns.Devices()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pattern, err)
	}
	var found []location
	for _, device := range devices {
		if matches, _ := path.Match(pattern.Interface, device.Attrs().Name); matches {
			found = append(found, atInterface(pattern, device, direction))
		}
	}
	if found == nil {
		return nil, fmt.Errorf("an interface like %s %w; `ip link` lists them", pattern, ErrAbsent)
	}
	return found, nil
}

func (s *session) locateContainer(ctx context.Context, request Request) ([]location, error) {
	if s.engine == nil {
		return nil, fmt.Errorf("%s: no container engine is configured", request.Target)
	}
	sandbox, err := s.engine.Locate(ctx, request.Target.Owner)
	if err != nil {
		return nil, err
	}
	ns, err := s.finder.Open(sandbox.Netns)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s %w, or its processes are hidden from this one", request.Target, ErrStopped)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", request.Target, err)
	}
	return s.inSandbox(ns, location{
		id:     fmt.Sprintf("container-%s-%s", digest(sandbox.ID), request.Direction),
		target: policy.Target{Kind: policy.Container, Owner: sandbox.Name}, direction: request.Direction, sandbox: sandbox,
	})
}

func (s *session) locatePod(request Request) ([]location, error) {
	pod, err := s.findPod(request)
	if err != nil {
		return nil, err
	}
	ns, err := s.finder.Find(pod.namespace())
	if errors.Is(err, netdev.ErrUnreachable) {
		return nil, fmt.Errorf("%s %w", request.Target, ErrStopped)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", request.Target, err)
	}
	return s.inSandbox(ns, location{
		id: pod.limitID(request.Direction), target: pod.Target(), direction: request.Direction, sandbox: pod.Sandbox,
	})
}

func (s *session) inSandbox(ns *netdev.Namespace, at location) ([]location, error) {
	if ns.IsOwn() {
		return nil, fmt.Errorf("%s is on this host's own network, so its limit would be the host's; use a rule with a cgroup", at.target)
	}
	devices, err := s.sandboxDevices(ns, at.sandbox)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at.target, err)
	}
	if len(devices) == 0 {
		return nil, fmt.Errorf("a network interface of %s %w; connect it to a network", at.target, ErrAbsent)
	}
	for _, device := range devices {
		at.cover(s.finder, device)
	}
	return []location{at}, nil
}

// relocate finds a revision's location again from its points, leaving out those that are gone.
func (s *session) relocate(rec record, rev *revision) location {
	posts := func(points []hook.Point) (found []post) {
		for _, point := range points {
			if device, err := s.finder.Device(point.Address); err == nil {
				found = append(found, post{device, point.Side})
			}
		}
		return found
	}
	return location{
		id: rec.id, target: s.nameOf(rec, rev), direction: rec.Direction, sandbox: rev.Sandbox,
		posts: posts(rev.Points), guard: posts(rev.GuardPoints), inside: rev.Inside,
	}
}

// nameOf returns the target as the caller would name it now: an interface may have been renamed,
// and have been limited from another namespace.
func (s *session) nameOf(rec record, rev *revision) policy.Target {
	address, isInterface := interfaceOf(rec.id)
	if !isInterface {
		return rec.Target
	}
	if rev != nil && len(rev.Points) > 0 {
		address = rev.Points[0].Address // which also says where to look
	}
	ns, err := s.finder.Find(address.Namespace)
	if err != nil {
		return rec.Target
	}
	name := rec.Target.Interface
	if device, err := s.finder.Device(address); err == nil {
		name = device.Attrs().Name
	}
	if target, ok := ns.TargetFor(name); ok {
		return target
	}
	return rec.Target
}
