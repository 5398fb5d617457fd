package loader

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nettb/nettb/internal/hook"
	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/policy"
)

// post is one side of a device.
type post struct {
	device netdev.Device
	side   policy.Direction
}

// location is a target that has been found: where its program goes, and where its guard could.
type location struct {
	id           string
	target       policy.Target
	direction    policy.Direction
	sandbox      Sandbox
	posts, guard []post
	inside       []netdev.Address
	absence      error // why there are no posts
}

func interfaceID(device netdev.Device, direction policy.Direction) string {
	return fmt.Sprintf("if-%s-%s", device.Address().Key(), direction)
}

// interfaceOf is the reverse of interfaceID, and so needs no record.
func interfaceOf(id string) (address netdev.Address, isInterface bool) {
	_, err := fmt.Sscanf(id, "if-%d-%d-", &address.Namespace.Cookie, &address.Index)
	return address, err == nil
}

func atInterface(target policy.Target, device netdev.Device, direction policy.Direction) location {
	target.Interface = device.Attrs().Name
	return location{
		id: interfaceID(device, direction), target: target, direction: direction,
		posts: []post{{device, direction}},
	}
}

// cover adds one of a sandbox's interfaces. An upload is shaped inside, where the sockets feel it,
// and guarded outside, where the sandbox cannot reach. A download is shaped as it leaves the
// outer end. With no outer end, both are limited inside.
func (l *location) cover(finder *netdev.Finder, inner netdev.Device) {
	l.inside = append(l.inside, inner.Address())
	outer, hasOuter := finder.OuterEnd(inner)
	if hasOuter && l.direction == policy.Ingress {
		l.posts = append(l.posts, post{outer, policy.Egress})
		return
	}
	l.posts = append(l.posts, post{inner, l.direction})
	if hasOuter {
		l.guard = append(l.guard, post{outer, policy.Ingress})
	}
}

// sandboxDevices lists the interfaces that a sandbox's limit covers.
func (s *session) sandboxDevices(ns *netdev.Namespace, sandbox Sandbox) ([]netdev.Device, error) {
	if sandbox.Interface == "" {
		return s.finder.Uplinks(ns)
	}
	device, err := ns.Device(sandbox.Interface)
	if errors.Is(err, netdev.ErrNoDevice) {
		return nil, nil
	}
	return []netdev.Device{device}, err
}

// place works out how to attach and to wait at a location. It changes nothing.
func (s *session) place(at location, previous *revision) (placement, error) {
	placed := placement{Sandbox: at.sandbox, Inside: at.inside}
	if len(at.posts) == 0 {
		placed.Site.Waiter = policy.FQ
		return placed, nil
	}
	var err error
	if placed.Points, err = choosePoints(at.posts, previous); err != nil {
		return placed, err
	}
	if placed.GuardPoints, err = choosePoints(at.guard, previous); err != nil {
		return placed, err
	}
	placed.NoEthernet = !at.posts[0].device.IsEthernet()
	placed.Site, err = s.survey(at, previous)
	return placed, err
}

func choosePoints(posts []post, previous *revision) ([]hook.Point, error) {
	var points []hook.Point
	for _, post := range posts {
		point, err := hook.Choose(post.device, post.side)
		if err != nil {
			return nil, err
		}
		if previous != nil {
			point.OwnsClsact = point.OwnsClsact || slices.ContainsFunc(previous.allPoints(), func(old hook.Point) bool {
				return old.OwnsClsact && old.Name() == point.Name()
			})
		}
		points = append(points, point)
	}
	return points, nil
}

// survey returns the site of the least able post.
func (s *session) survey(at location, previous *revision) (policy.Site, error) {
	var devices []netdev.Device
	for _, post := range at.posts {
		if post.side == policy.Ingress {
			return policy.Site{Obstacle: "packets cannot wait as they arrive"}, nil
		}
		if !previous.queuesAt(post.device.Address()) {
			if owner, taken := s.queueOwner(at.id, post.device.Address()); taken {
				return policy.Site{Obstacle: fmt.Sprintf("the limit on %s already shapes there", owner), Remedy: "clear it"}, nil
			}
		}
		devices = append(devices, post.device)
	}
	return queue.Survey(devices...)
}

// queueOwner finds another limit whose packets wait at the address.
func (s *session) queueOwner(except string, address netdev.Address) (policy.Target, bool) {
	records, _ := s.loadAll()
	for _, rec := range records {
		if rec.id != except && (rec.Current.queuesAt(address) || rec.Next.queuesAt(address)) {
			return rec.Target, true
		}
	}
	return policy.Target{}, false
}

func (r *revision) queuesAt(address netdev.Address) bool {
	if r == nil || !slices.ContainsFunc(r.Points, func(p hook.Point) bool { return p.Key() == address.Key() }) {
		return false
	}
	plan, err := r.Limit.Plan(r.Site)
	return err == nil && plan.Waiter != policy.NoWaiter && !plan.Observe
}

func samePoints(a, b []hook.Point) bool {
	return slices.EqualFunc(a, b, func(a, b hook.Point) bool { return a.Name() == b.Name() })
}

// checkCgroups refuses a cgroup rule for downloads that are limited outside the sandbox, where its
// sockets cannot be seen.
func (l location) checkCgroups(limit policy.Limit) error {
	isOutside := slices.ContainsFunc(l.posts, func(p post) bool { return p.side != l.direction })
	for _, rule := range limit.Rules {
		if isOutside && rule.Cgroup != "" {
			return &policy.InvalidError{Rule: rule.Name, Key: "cgroup", Err: errors.New(
				"cannot match a download that is limited outside the container: match by dport or src")}
		}
	}
	return nil
}
