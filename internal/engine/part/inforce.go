package part

import (
	"errors"
	"os"
	"slices"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/kernel/netdev"
)

// The limiter decides whether a limit is in force, and in which revision.

// InForce returns the revision that the kernel enforces, or nil if the first one never got there.
func (l *Limit) InForce() (*record.Revision, error) {
	if l.Next == nil {
		return l.Current, nil
	}
	hasSwitched, err := l.hasSwitched(l.Current.Part(record.ProgramPart), l.Next.Part(record.ProgramPart))
	if hasSwitched {
		return l.Next, err
	}
	return l.Current, err
}

func (l *Limit) hasSwitched(current, next *record.Part) (bool, error) {
	if next == nil {
		return true, nil
	}
	if current != nil && current.Program.ID == next.Program.ID {
		id, _, err := readProgram(l.Pins, next)
		if errors.Is(err, os.ErrNotExist) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		next.Program.Policy = id // which was not known yet when the record was written
		return id != current.Program.Policy, nil
	}
	for _, at := range next.Hooks {
		device, err := l.Locator.Device(at.Address)
		if netdev.IsMissing(err) {
			continue
		} else if err != nil {
			return false, err
		}
		if position, err := l.attachment(at).Position(device, next.Program.ID); position >= 0 || err != nil {
			return err == nil, err
		}
	}
	return false, nil
}

// IsGone reports whether all of a revision's interfaces are certainly gone.
func (l *Limit) IsGone(rev *record.Revision) bool {
	return len(rev.Hooks) > 0 && !slices.ContainsFunc(slices.Concat(rev.Hooks, rev.Outside), func(at hook.Hook) bool {
		_, err := l.Locator.Device(at.Address)
		return !netdev.IsMissing(err) || errors.Is(err, netdev.ErrUnreachable) && !l.isReleased(rev, at)
	})
}

// IsOutOfReach reports whether the limit is in a namespace that still exists, but cannot be entered.
func (l *Limit) IsOutOfReach(rev *record.Revision) bool {
	return slices.ContainsFunc(rev.Hooks, func(at hook.Hook) bool {
		_, err := l.Locator.Find(at.Namespace)
		return errors.Is(err, netdev.ErrUnreachable) && !l.isReleased(rev, at)
	})
}

func (l *Limit) isReleased(rev *record.Revision, at hook.Hook) bool {
	for _, part := range rev.Parts {
		if at.IsIn(part.Hooks) {
			return l.attachment(at).IsReleased(part.Program.ID)
		}
	}
	return true
}
