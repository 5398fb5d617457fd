package part

import (
	"errors"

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
	}
	if l.Target.Kind == policy.Container && len(rev.Inside) > 0 {
		if ns, err := l.Locator.Find(rev.Inside[0].Namespace); err == nil { // Examine reports one that is gone
			add(coverage.Tunnels(ns))
		}
	}
	return notes
}
