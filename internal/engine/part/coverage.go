package part

import (
	"errors"
	"fmt"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/coverage"
	"github.com/nettb/nettb/policy"
)

// coverageCheck is the way that traffic takes through the limit's interfaces. It has no kernel object:
// it refuses a hook that nothing passes, and names the traffic that gets around one.
type coverageCheck struct{ idle }

func hooksOf(l *Limit, rev *record.Revision) (hooks []coverage.Hook) {
	for _, side := range l.Locator.SidesOf(rev.Hooks) {
		hooks = append(hooks, coverage.Hook{Device: side.Device, Side: side.Direction, HasQueue: rev.Part(record.QueuePart) != nil})
	}
	return hooks
}

func blindness(l *Limit, rev *record.Revision) (string, error) {
	for _, at := range hooksOf(l, rev) {
		if reason, err := at.Blindness(); reason != "" || err != nil {
			return reason, err
		}
	}
	return "", nil
}

func (coverageCheck) Plan(c *Change) error {
	reason, err := blindness(c.Limit, c.Next)
	if reason == "" || err != nil {
		return err
	}
	// A limit that is there already can still be upgraded, and its status says that it is broken.
	if c.Previous != nil && !c.Previous.IsPending() && c.Previous.Limit.Equal(c.Next.Limit) {
		c.Warnings = append(c.Warnings, reason)
		return nil
	}
	return errors.New(reason)
}

func (coverageCheck) Examine(l *Limit, rev *record.Revision, found *Findings) error {
	reason, err := blindness(l, rev)
	found.Fail(reason)
	return err
}

func (coverageCheck) Notes(l *Limit, rev *record.Revision) (notes []string) {
	add := func(gaps []string, err error) {
		if notes = append(notes, gaps...); err != nil {
			notes = append(notes, "cannot tell whether traffic gets around it: "+err.Error())
		}
	}
	for _, at := range hooksOf(l, rev) {
		add(at.Gaps())
		notes = append(notes, chargedTwice(l, rev.Limit, at)...)
	}
	if l.Target.Kind == policy.Container && len(rev.Inside) > 0 {
		if ns, err := l.Locator.Find(rev.Inside[0].Namespace); err == nil { // Examine reports one that is gone
			add(coverage.Tunnels(ns))
		}
	}
	return notes
}

// chargedTwice names the limits in the same stack of interfaces that spend the same group or the same
// plans. A packet has no field in which one limit could tell the next that it has paid.
func chargedTwice(l *Limit, own policy.Limit, at coverage.Hook) (notes []string) {
	if own.Group == "" && own.Subscribers.File == "" {
		return nil
	}
	for _, device := range at.Stack() {
		other := l.Locator.Store.Load(record.InterfaceID(device.Address(), l.Direction)).Latest()
		if other == nil {
			continue
		}
		note := func(what string) {
			notes = append(notes, fmt.Sprintf("what also passes %s spends %s twice; keep that on only one of the two", device.Attrs().Name, what))
		}
		if own.Group != "" && own.Group == other.Limit.Group {
			note("group " + own.Group)
		}
		if theirs := other.Limit.Subscribers; theirs.File != "" && theirs.File == own.Subscribers.File &&
			theirs.SideAt(l.Direction) == own.Subscribers.SideAt(l.Direction) {
			note("the subscribers' plans")
		}
	}
	return notes
}
