package target

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/policy"
)

// interfaces are the targets eth0, netns:NAME/eth0 and pid:1234/eth0, and their patterns.
type interfaces struct{ plain }

func (interfaces) locate(l *Locator, target policy.Target, direction policy.Direction) ([]Location, error) {
	ns, err := l.OpenFor(target)
	switch {
	case errors.Is(err, os.ErrNotExist) && target.Kind == policy.Pid:
		return nil, fmt.Errorf("process %s %w", target.Owner, ErrAbsent)
	case errors.Is(err, os.ErrNotExist):
		return nil, fmt.Errorf("network namespace %s %w; `ip netns` lists them, and Docker's are in /run/docker/netns", target.Owner, ErrAbsent)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", target, err)
	case target.Kind == policy.Pid && ns.IsOwn():
		return nil, &policy.InvalidError{Key: "target", Err: fmt.Errorf(
			"%s is the %s that every program here uses, as process %s has no network namespace of its own; "+
				"name %[2]s to limit them all, or start the program with `nettb run` to limit it alone", target, target.Interface, target.Owner)}
	case target.Interface == policy.Default && l.IsPattern(target):
		return routedInterfaces(ns, target, direction)
	case l.IsPattern(target):
		return matchInterfaces(ns, target, direction)
	}
	device, err := ns.Device(target.Interface)
	if errors.Is(err, netdev.ErrNoDevice) {
		return nil, fmt.Errorf("interface %s %w%s; `ip link` lists them", target, ErrAbsent, suggestInterface(ns, target.Interface))
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", target, err)
	}
	if device.IsDetour() {
		return nil, &policy.InvalidError{Key: "target", Err: fmt.Errorf(
			"%s is where nettb keeps another interface's downloads waiting; name that interface, with --ingress", target)}
	}
	return []Location{atInterface(target, device, direction)}, nil
}

// suggestInterface names the interfaces that a name is probably a slip for, if there are any.
func suggestInterface(ns *netdev.Namespace, typed string) string {
	devices, _ := ns.Devices()
	names := []string{policy.Default}
	for _, device := range devices {
		names = append(names, device.Attrs().Name)
	}
	return Suggest(typed, names)
}

// Suggest returns the nearest of some names as an aside to a sentence, or nothing if none is near.
func Suggest(typed string, names []string) string {
	const mostNames = 4
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for distance := 1; distance <= min(2, len(typed)/2); distance++ {
		near := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return levenshtein.ComputeDistance(typed, name) != distance })
		if more := len(near) - mostNames; more > 1 {
			near = append(near[:mostNames], fmt.Sprintf("one of %d more", more))
		}
		if len(near) > 0 {
			return fmt.Sprintf(" (did you mean %s?)", strings.Join(near, " or "))
		}
	}
	return ""
}

// aliases finds a limit that was set through a process in the caller's own namespace, though locate refuses one.
func (i interfaces) aliases(l *Locator, target policy.Target, records []record.Record, hasNamed bool) (ids []record.ID, err error) {
	if ns, err := l.OpenFor(target); err != nil || target.Kind != policy.Pid || !ns.IsOwn() {
		return i.plain.aliases(l, target, records, hasNamed)
	}
	for _, rec := range records {
		if Covers(target, rec.Target) {
			ids = append(ids, rec.ID)
		}
	}
	return ids, nil
}

// IsPattern reports whether a target stands for several interfaces. A name such as a[0] does not,
// while an interface has it.
func (l *Locator) IsPattern(target policy.Target) bool {
	if !target.IsPattern() {
		return false
	}
	ns, err := l.OpenFor(target)
	if err == nil {
		_, err = ns.Device(target.Interface)
	}
	return err != nil
}

func matchInterfaces(ns *netdev.Namespace, pattern policy.Target, direction policy.Direction) ([]Location, error) {
	devices, err := ns.Devices()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pattern, err)
	}
	var found []Location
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

func routedInterfaces(ns *netdev.Namespace, target policy.Target, direction policy.Direction) (found []Location, err error) {
	devices, err := ns.DefaultDevices()
	for _, device := range devices {
		found = append(found, atInterface(target, device, direction))
	}
	if found == nil && err == nil {
		err = fmt.Errorf("a default route %w; name an interface, which `ip link` lists", ErrAbsent)
	}
	return found, err
}

func (interfaces) entrances(_ *Locator, sender policy.Sender, ns *netdev.Namespace) (sides []Side, err error) {
	devices, err := ns.Devices()
	for _, device := range devices {
		if device.Attrs().Name == sender.Interface {
			return []Side{{device, policy.Ingress}}, nil
		} else if sender.Covers(policy.Target{Interface: device.Attrs().Name}) {
			sides = append(sides, Side{device, policy.Ingress})
		}
	}
	if err == nil && len(sides) == 0 {
		err = fmt.Errorf("interface %s %w", sender, ErrAbsent)
	}
	return sides, err
}

func atInterface(target policy.Target, device netdev.Device, direction policy.Direction) Location {
	target.Interface = device.Attrs().Name
	return Location{
		ID: record.InterfaceID(device.Address(), direction), Target: target, Direction: direction,
		Sides: []Side{{device, direction}},
	}
}

// NameOf returns a limit's target as the caller would name it now: an interface may have been
// renamed, and have been limited from another namespace.
func (l *Locator) NameOf(rec record.Record) policy.Target {
	address, isInterface := rec.ID.Interface()
	if !isInterface {
		return rec.Target
	}
	if rev := rec.Latest(); rev != nil && !rev.IsPending() {
		address = rev.Hooks[0].Address // which also says where to look
	}
	ns, err := l.Find(address.Namespace)
	if err != nil {
		return rec.Target
	}
	name := rec.Target.Interface
	if device, err := l.Device(address); err == nil {
		name = device.Attrs().Name
	}
	if target, ok := ns.TargetFor(name); ok {
		return target
	}
	return rec.Target
}

// IsForeign reports whether a limit goes by a bare interface name of another namespace than the caller's.
func (l *Locator) IsForeign(rec record.Record, name policy.Target) bool {
	if name.Kind != policy.Interface || rec.Damage != nil && name.Interface == string(rec.ID) {
		return false
	}
	if address, isInterface := rec.ID.Interface(); isInterface {
		return address.Namespace.Cookie != l.Own.Cookie
	}
	return rec.ID != l.PendingID(name, rec.Direction)
}
