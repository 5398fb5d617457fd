// Package target leads from a target's name to its interfaces, and back. Each kind of target has a
// file of its own, and a line in kinds.
package target

import (
	"context"
	"errors"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/policy"
)

var (
	// ErrAbsent means that a target's interface, namespace, container or pod does not exist.
	ErrAbsent = errors.New("does not exist")
	// ErrStopped means that a container exists but is not running.
	ErrStopped = errors.New("is not running")
)

var kinds = map[policy.TargetKind]kind{
	policy.Interface: interfaces{},
	policy.Netns:     interfaces{},
	policy.Pid:       interfaces{},
	policy.Container: container{},
	policy.Pod:       pod{},
	policy.Group:     group{},
}

// kind is what differs between the kinds of target. All but locate have a default in plain.
type kind interface {
	// locate finds what a target names now. Its error wraps ErrAbsent or ErrStopped if that is nothing.
	locate(l *Locator, target policy.Target, direction policy.Direction) ([]Location, error)
	// aliases returns the limits that a target names, though they are not listed under that name.
	aliases(l *Locator, target policy.Target, records []record.Record, hasNamed bool) ([]record.ID, error)
	// entrances finds the sides by which a sender's traffic comes into a namespace.
	entrances(l *Locator, sender policy.Sender, ns *netdev.Namespace) ([]Side, error)
	// mayReturn reports whether a limit is worth keeping although its interfaces are gone.
	mayReturn(l *Locator, rev *record.Revision) bool
	// whyGone explains to the user why none of a limit's interfaces can be found.
	whyGone(cause error) string
	// uncovered names the interfaces that the target has gained since the revision was made.
	uncovered(l *Locator, rev *record.Revision) ([]string, error)
}

func kindOf(target policy.Target) kind {
	if found, isKnown := kinds[target.Kind]; isKnown {
		return found
	}
	return plain{}
}

// Locator finds targets during one operation, whose context it holds.
type Locator struct {
	*netdev.Finder
	Context context.Context
	Store   record.Store
	// Engine is needed for containers.
	Engine Engine

	seen map[netdev.Address]netdev.Device // nil but in a glance
}

// Glance returns a locator that asks the kernel only once for each interface that it finds. It is
// for one goroutine, and for a short look that changes nothing.
func (l *Locator) Glance() *Locator {
	glance := *l
	glance.seen = map[netdev.Address]netdev.Device{}
	return &glance
}

// Device finds the interface at an address. It fails with ErrUnreachable or ErrNoDevice of netdev.
func (l *Locator) Device(address netdev.Address) (netdev.Device, error) {
	if device, isSeen := l.seen[address]; isSeen {
		return device, nil
	}
	device, err := l.Finder.Device(address)
	if err == nil && l.seen != nil {
		l.seen[address] = device
	}
	return device, err
}

// Locate finds what a target names. An absent target gives one location, with its Absence set.
func (l *Locator) Locate(target policy.Target, direction policy.Direction) ([]Location, error) {
	found, err := kindOf(target).locate(l, target, direction)
	return l.orPending(target, direction, found, err)
}

func (l *Locator) orPending(target policy.Target, direction policy.Direction, found []Location, err error) ([]Location, error) {
	if errors.Is(err, ErrAbsent) || errors.Is(err, ErrStopped) {
		return []Location{{ID: l.PendingID(target, direction), Target: target, Direction: direction, Absence: err}}, nil
	}
	return found, err
}

// PendingID is the id of the limit that waits for a target.
func (l *Locator) PendingID(target policy.Target, direction policy.Direction) record.ID {
	return record.PendingID(l.Own.NamespaceID, target, direction)
}

// MayReturn reports whether a limit is worth keeping although its interfaces are gone.
func (l *Locator) MayReturn(target policy.Target, rev *record.Revision) bool {
	return kindOf(target).mayReturn(l, rev)
}

// Uncovered names the interfaces that the target has gained since the revision was made.
func (l *Locator) Uncovered(target policy.Target, rev *record.Revision) ([]string, error) {
	return kindOf(target).uncovered(l, rev)
}

// WhyGone explains to the user why none of a limit's interfaces can be found, and what to do.
func WhyGone(target policy.Target, cause error) string { return kindOf(target).whyGone(cause) }
