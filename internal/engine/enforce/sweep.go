package enforce

import (
	"errors"

	"github.com/nettb/nettb/internal/engine/record"
)

// Sweep finishes what killed commands have left, and removes the limits of targets that are gone.
// It does not fail over one limit, as that would block work on the others. That limit's status says why.
func (s *Session) Sweep() error {
	ids, err := s.Store.EveryID()
	for _, id := range ids {
		// A command that only runs or looks must not take away the limit of an interface that is being recreated.
		if s.Store.Holder == "" || id.Holder() != "" {
			s.recoverOrNote(s.Store.Load(id))
		}
	}
	return errors.Join(err, s.Store.ForgetPods(s.IsPodGone), s.Store.SweepParents(), s.Store.Tidy())
}

// RecoverUnfinished is the part of Sweep that must come before new changes, which would take a
// half-made qdisc for someone else's, and make a limit stay whose time is up.
func (s *Session) RecoverUnfinished() error {
	records, err := s.Store.Everything()
	for _, rec := range records {
		if rec.IsUnfinished() || IsDue(s.Store, rec) {
			s.recoverOrNote(rec)
		}
	}
	return err
}

// recoverOrNote keeps in the record why a limit could not be recovered, until it can be.
func (s *Session) recoverOrNote(rec record.Record) {
	failure := ""
	if err := s.recover(rec); err != nil {
		failure = err.Error()
	} else if rec.Failure == "" {
		return
	}
	if rec = s.Store.Load(rec.ID); rec.Latest() != nil && rec.Failure != failure {
		rec.Failure = failure
		_ = s.Store.Save(rec) // Examine finds the fault all the same, and lacks only its cause
	}
}

// recover makes a limit's record and the kernel agree on whichever revision is in force.
func (s *Session) recover(rec record.Record) error {
	if s.Store.IsAbandoned(rec.ID) {
		return s.Remove(rec)
	}
	if rec.Damage != nil {
		return nil
	}
	if rec.Clearing {
		return s.Remove(rec)
	}
	l := s.limit(rec)
	rev, err := l.InForce()
	switch {
	case err != nil:
		return err
	case rev == nil:
		return s.Remove(rec)
	case rev.IsOverdue():
		return s.undo(rec, rev)
	case l.IsGone(rev):
		return s.retire(rec, rev)
	case rec.Next == nil:
		return l.DropStrayPins()
	}
	c, err := s.planAgain(rec, rev)
	if err == nil {
		err = s.getReady(c)
	}
	if err != nil {
		return err
	}
	return s.commit(c)
}

// retire frees what a limit has held on interfaces that are gone. It keeps the record if the
// target may come back for it, or is back and unlimited, which the limit's status must go on showing.
func (s *Session) retire(rec record.Record, rev *record.Revision) error {
	if !s.isAwaited(rec, rev) || rev.Follows && !s.isLeaderAwaited(rec.ID) {
		return s.Remove(rec)
	}
	if err := s.release(s.limit(rec), nil); err != nil || rec.Next == nil {
		return err
	}
	return s.save(rec, rev, nil)
}

// isAwaited reports whether a limit whose interfaces are gone may be needed again. Nil is no limit.
func (s *Session) isAwaited(rec record.Record, rev *record.Revision) bool {
	return rev != nil && (s.MayReturn(rec.Target, rev) || s.IsRecreated(rec, rev))
}

// isLeaderAwaited is isAwaited for the limit that a follower follows.
func (s *Session) isLeaderAwaited(follower record.ID) bool {
	leader := s.Store.Load(follower.Opposite())
	return s.isAwaited(leader, leader.Latest())
}
