package enforce

import (
	"errors"
	"fmt"
	"time"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/netdev"
)

// IsDue reports whether a limit has outlived its holder or its time. The next writer ends it.
func IsDue(store record.Store, rec record.Record) bool {
	return store.IsAbandoned(rec.ID) || rec.Latest().IsOverdue()
}

// makeWay has temporary limits do without what the changes claim, so that a command which is
// running never decides how a lasting limit is enforced.
func (s *Session) makeWay(changes []*Change) error {
	for _, c := range changes {
		for _, id := range s.claims.yielding(c.ID, c.Next.Claims()) {
			if err := s.yield(s.Store.Load(id)); err != nil {
				return fmt.Errorf("%s: make way for the limit: %w", c.Target, err)
			}
		}
	}
	return nil
}

func (s *Session) yield(rec record.Record) error {
	rev, err := s.InForce(rec)
	if rec.Damage != nil || err == nil && rev == nil || s.Store.IsAbandoned(rec.ID) {
		return s.Remove(rec)
	} else if err != nil {
		return err
	}
	c, err := s.planAgain(rec, rev)
	if err != nil {
		return err
	}
	return s.apply(c)
}

// undo puts back what a limit was before the trials that have ended.
func (s *Session) undo(rec record.Record, rev *record.Revision) error {
	due := rev.At(time.Now())
	if due == nil {
		return s.Remove(rec)
	}
	wanted := *due
	wanted.Undoes = true
	at, err := s.Relocate(rec, rev)
	switch {
	case err != nil:
		return err
	case at.IsThere():
	case !rev.IsPending() && !s.IsGone(rec, rev):
		return netdev.ErrUnreachable
	default:
		// Only the record is left, for when the target comes back.
		restored := *rev
		restored.Wanted = wanted
		restored.AssignSlots(rev)
		if err := s.save(rec, &restored, nil); err != nil {
			return err
		}
		return s.recover(s.Store.Load(rec.ID))
	}
	c, err := s.Plan(rec, at, rev, wanted)
	if err == nil {
		err = errors.Join(s.getReady(c), s.makeWay([]*Change{c}))
	}
	if err != nil {
		return err
	}
	return s.commit(c)
}
