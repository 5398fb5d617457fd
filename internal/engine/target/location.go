package target

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/policy"
)

// Side is one side of an open interface.
type Side struct {
	netdev.Device
	Direction policy.Direction
}

// Location is one direction of a target that has been found. It is a record.Place with its
// interfaces open.
type Location struct {
	ID        record.ID
	Target    policy.Target
	Direction policy.Direction
	// Sides are where its traffic is limited. Absence is why there are none.
	Sides   []Side
	Absence error
	// IsGroup is set for a group, which needs none.
	IsGroup bool

	Sandbox record.Sandbox
	Inside  []netdev.Address
	Outside []Side
}

// IsThere reports whether there is anything to limit.
func (at Location) IsThere() bool { return len(at.Sides) > 0 || at.IsGroup }

// Place works out how to attach at the location, given the hooks that the limit has already.
func (at Location) Place(attached []hook.Hook) (record.Place, error) {
	hooks, err := ChooseHooks(at.Sides, attached)
	outside, errOutside := ChooseHooks(at.Outside, attached)
	return record.Place{
		IsGroup: at.IsGroup, Hooks: hooks, NoEthernet: len(at.Sides) > 0 && !at.Sides[0].IsEthernet(),
		InsideIPsec: len(at.Sides) > 0 && at.Sides[0].IsInsideIPsec(),
		Sandbox:     at.Sandbox, Inside: at.Inside, Outside: outside,
	}, errors.Join(err, errOutside)
}

// ChooseHooks works out how to attach at each side. A clsact qdisc that was nettb's stays so.
func ChooseHooks(sides []Side, attached []hook.Hook) (hooks []hook.Hook, err error) {
	for _, side := range sides {
		chosen, err := hook.Choose(side.Device, side.Direction)
		if err != nil {
			return nil, err
		}
		for _, old := range attached {
			chosen.OwnsClsact = chosen.OwnsClsact || old.OwnsClsact && old.Key() == chosen.Key()
		}
		hooks = append(hooks, chosen)
	}
	return hooks, nil
}

// Relocate opens a revision's place again, leaving out the interfaces that are gone. It fails for one
// that is there and cannot be opened, which a change would otherwise take the limit off.
func (l *Locator) Relocate(rec record.Record, rev *record.Revision) (Location, error) {
	sides, err := l.open(rev.Hooks)
	outside, errOutside := l.open(rev.Outside)
	return Location{
		ID: rec.ID, Target: l.NameOf(rec), Direction: rec.Direction, Sides: sides, Sandbox: rev.Sandbox, Inside: rev.Inside, Outside: outside,
		IsGroup: rev.IsGroup,
	}, errors.Join(err, errOutside)
}

func (l *Locator) open(hooks []hook.Hook) (sides []Side, failure error) {
	for _, at := range hooks {
		if device, err := l.Device(at.Address); err == nil {
			sides = append(sides, Side{device, at.Side})
		} else if !netdev.IsMissing(err) {
			failure = err
		}
	}
	return sides, failure
}

// SidesOf opens the hooks' interfaces, leaving out those that it cannot. Examining the limit reports them.
func (l *Locator) SidesOf(hooks []hook.Hook) []Side {
	sides, _ := l.open(hooks)
	return sides
}

// inSandbox fills in the location of a container or a pod.
func (l *Locator) inSandbox(ns *netdev.Namespace, at Location) ([]Location, error) {
	if ns.IsOwn() {
		return nil, fmt.Errorf("%s is on this host's own network, so its limit would be the host's; use a rule with a cgroup", at.Target)
	}
	devices, err := l.sandboxDevices(ns, at.Sandbox)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at.Target, err)
	}
	if len(devices) == 0 {
		return nil, fmt.Errorf("a network interface of %s %w; connect it to a network", at.Target, ErrAbsent)
	}
	for _, device := range devices {
		at.cover(l.Finder, device)
	}
	return []Location{at}, nil
}

func (l *Locator) sandboxDevices(ns *netdev.Namespace, sandbox record.Sandbox) ([]netdev.Device, error) {
	if sandbox.Interface == "" {
		return l.Uplinks(ns)
	}
	device, err := ns.Device(sandbox.Interface)
	if errors.Is(err, netdev.ErrNoDevice) {
		return nil, nil
	}
	return []netdev.Device{device}, err
}

// cover adds one of a sandbox's interfaces. An upload is limited inside, where the sockets feel
// it. A download is limited as it leaves the host's end of the veth, or inside if there is none.
func (at *Location) cover(finder *netdev.Finder, inner netdev.Device) {
	at.Inside = append(at.Inside, inner.Address())
	outer, hasOuter := finder.OuterEnd(inner)
	if at.Direction == policy.Ingress && at.Sandbox.Interface != "" && hasOuter && isNetworksOwn(outer) {
		hasOuter = false
	}
	if hasOuter && at.Direction == policy.Ingress {
		at.Sides = append(at.Sides, Side{outer, policy.Egress})
		return
	}
	at.Sides = append(at.Sides, Side{inner, at.Direction})
	if hasOuter {
		at.Outside = append(at.Outside, Side{outer, policy.Ingress})
	}
}

// isNetworksOwn goes by the names that Cilium and Calico give a pod's veth. Both can deliver past the
// host's end with bpf_redirect_peer, and Calico wants its root qdisc. So their downloads are limited inside.
func isNetworksOwn(outer netdev.Device) bool {
	name := outer.Link.Attrs().Name
	return strings.HasPrefix(name, "lxc") || strings.HasPrefix(name, "cali")
}
