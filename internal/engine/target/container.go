package target

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/policy"
)

// Engine finds containers.
type Engine interface {
	// Locate finds a container by name or id. Its error wraps ErrAbsent if there is none, and
	// ErrStopped, beside the container's ID and Name, if it is not running.
	Locate(ctx context.Context, nameOrID string) (record.Sandbox, error)
}

// container is the target container:NAME.
type container struct{}

func (container) locate(l *Locator, target policy.Target, direction policy.Direction) ([]Location, error) {
	if l.Engine == nil {
		return nil, fmt.Errorf("%s: no container engine is configured", target)
	}
	sandbox, err := l.Engine.Locate(l.Context, target.Owner)
	if err != nil {
		return nil, err
	}
	ns, err := l.Open(sandbox.Netns)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s %w, or its processes are hidden from this one", target, ErrStopped)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", target, err)
	}
	return l.inSandbox(ns, Location{
		ID:     record.ContainerID(sandbox, direction),
		Target: policy.Target{Kind: policy.Container, Owner: sandbox.Name}, Direction: direction, Sandbox: sandbox,
	})
}

func (c container) entrances(l *Locator, sender policy.Sender, _ *netdev.Namespace) ([]Side, error) {
	found, err := c.locate(l, policy.Target(sender), policy.Egress)
	return outsideOf(found), err
}

// aliases does not ask about a container that is known by name, so it can be cleared with its engine down.
func (container) aliases(l *Locator, target policy.Target, records []record.Record, hasNamed bool) (ids []record.ID, err error) {
	if hasNamed || l.Engine == nil || len(records) == 0 {
		return nil, nil
	}
	sandbox, _ := l.Engine.Locate(l.Context, target.Owner)
	for _, rec := range records {
		if rev := rec.Latest(); rev != nil && rev.Sandbox.ID != "" && (rev.Sandbox.ID == sandbox.ID || rev.Sandbox.ID == target.Owner) {
			ids = append(ids, rec.ID)
		}
	}
	return ids, nil
}

// mayReturn keeps a stopped container's limit if it was set by hand, as only the record remembers
// that. Any other is kept only to show that a running container lacks it.
func (container) mayReturn(l *Locator, rev *record.Revision) bool {
	if l.Engine == nil {
		return true
	}
	_, err := l.Engine.Locate(l.Context, rev.Sandbox.ID)
	if errors.Is(err, ErrStopped) {
		return rev.Source.Origin == record.FromSet
	}
	return !errors.Is(err, ErrAbsent)
}

func (container) whyGone(error) string {
	return "the container has stopped or restarted; set the limit again, or keep it with `nettb serve --docker`"
}

func (container) uncovered(l *Locator, rev *record.Revision) (names []string, err error) {
	if len(rev.Inside) == 0 {
		return nil, nil
	}
	ns, err := l.Find(rev.Inside[0].Namespace)
	if err != nil {
		return nil, nil //nolint:nilerr // a container that is gone has gained nothing
	}
	devices, err := l.Uplinks(ns)
	for _, device := range devices {
		if !slices.ContainsFunc(rev.Inside, func(known netdev.Address) bool { return known.Index == device.Attrs().Index }) {
			names = append(names, device.Attrs().Name)
		}
	}
	return names, err
}
