package enforce

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/policy"
)

// Action is what a change does to a limit.
type Action string

// The actions.
const (
	Unchanged Action = "none"
	Created   Action = "create"
	Updated   Action = "update"
	Repaired  Action = "repair"
	Upgraded  Action = "upgrade"
	Removed   Action = "remove"
)

// Change is a change to one limit that has been checked, and not yet made.
type Change struct {
	part.Change
	Action   Action
	Resolved policy.Resolved
	// Replaces is the record that stood for the target while it was absent, if any.
	Replaces record.ID
	// GoesFirst has the change made before those that lack it.
	GoesFirst bool

	isRenamed bool
}

// Plan works out what it takes to enforce a limit at a location. Previous is the record's revision
// in force, if any. It changes nothing.
func (s *Session) Plan(rec record.Record, at target.Location, previous *record.Revision, wanted record.Wanted) (*Change, error) {
	isRenamed := rec.Target != at.Target
	rec.Target, rec.Direction = at.Target, at.Direction
	c := &Change{Change: part.Change{Limit: s.limit(rec), At: at, Previous: previous}, Action: Created, isRenamed: isRenamed}
	err := c.planParts(wanted)
	if err != nil {
		return nil, err
	}
	if err := s.claims.read(c.FoundInUse); err != nil {
		return nil, err
	}
	// A limit that cannot have what it claims does without, if its settings let it.
	if rival, isTaken := s.claims.rival(rec.ID, c.Next.Claims()); isTaken {
		c.Rival = rival
		if err := c.planParts(wanted); err != nil {
			return nil, err
		}
		if rival, isTaken = s.claims.rival(rec.ID, c.Next.Claims()); isTaken {
			return nil, fmt.Errorf("the limit on %s has what this one needs; clear it", rival)
		}
	}
	s.claims.add(rec, c.Next)
	if c.Resolved, err = part.Resolve(c.Next); err != nil {
		return nil, err
	}
	c.Warnings = slices.Concat(c.Resolved.Warnings(), wanted.Limit.Hidden(), notesOn(c.Limit, c.Next), c.Warnings)
	if wanted.Limit.Observe {
		c.Warnings = append(c.Warnings, "observe is on: traffic is counted, and nothing is limited")
	}
	if previous != nil {
		err = c.compare()
	}
	return c, err
}

func (c *Change) planParts(wanted record.Wanted) (err error) {
	c.Next, c.Warnings = &record.Revision{Serial: 1, Wanted: wanted, Parts: map[record.PartName]*record.Part{}}, nil
	if latest := c.Latest(); latest != nil {
		c.Next.Serial = latest.Serial + 1
	}
	c.Next.AssignSlots(c.Previous)
	if c.Next.Place, err = c.At.Place(c.Previous.Attached()); err != nil {
		return err
	}
	for _, p := range part.List() {
		if err := p.Plan(&c.Change); err != nil {
			return err
		}
	}
	return nil
}

// compare finds the action that leads from the previous revision, as the kernel holds it, to the next.
func (c *Change) compare() error {
	found, err := examine(c.Limit, c.Previous)
	c.MayKeep = found.Fault == "" && !c.IsUnfinished()
	c.Next.LostPackets = c.Previous.LostPackets
	c.Warnings = append(c.Warnings, found.Notes...)
	switch {
	case !c.Previous.Limit.Equal(c.Next.Limit) || !c.Previous.Until().Equal(c.Next.Until()) || c.ContentDiffers:
		c.Action = Updated
	case c.MayKeep && c.Previous.NeedsTheSame(c.Next):
		c.Action = Unchanged
	default:
		c.Action = Repaired
	}
	return err
}

// planAgain plans to put a revision in force once more, where it is.
func (s *Session) planAgain(rec record.Record, rev *record.Revision) (*Change, error) {
	at, err := s.Relocate(rec, rev)
	if err != nil || !at.IsThere() {
		return nil, cmp.Or(err, netdev.ErrUnreachable)
	}
	return s.Plan(rec, at, rev, rev.Wanted)
}
