package enforce

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
)

// Remove takes a limit out of the kernel and deletes its record, whatever state the two are in.
func (s *Session) Remove(rec record.Record) error {
	if rec.Latest() != nil {
		// The mark lets the next writer finish a removal that is killed. A full disk must not keep
		// a limit in force, so there the removal goes without it.
		rec.Clearing = true
		if err := s.Store.Save(rec); err != nil && !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT) {
			return err
		}
	}
	if err := s.release(s.limit(rec), nil); err != nil {
		return err
	}
	return s.Store.Delete(rec.ID)
}

// RemovalWarnings say what Remove will have to leave behind.
func (s *Session) RemovalWarnings(rec record.Record) []string {
	if rev := rec.Latest(); rev != nil && s.limit(rec).IsOutOfReach(rev) {
		return []string{"its network namespace is out of reach, so nettb's qdisc and, without tcx, the limit itself stay until that ends"}
	}
	return nil
}

// release takes out of the kernel all of a limit that keep does not use; with a nil keep, everything.
// The pins go last, as they say where to look if the record is lost.
func (s *Session) release(l *part.Limit, keep *record.Revision) error {
	if err := l.DetachAllBut(keep); err != nil {
		return err
	}
	for _, p := range slices.Backward(part.List()) {
		if err := p.Release(l, keep); err != nil {
			return err
		}
	}
	s.claims.keepOnly(l.Record, keep)
	return l.UnpinAllBut(keep)
}
