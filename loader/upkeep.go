package loader

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/record"
)

// CatchUp undoes the changes whose time is up, and removes the temporary limits of processes that have
// ended. With nothing to do it only reads. It returns the earliest time at which a change is to be
// undone, which is zero if there is none, and past if one could not be.
func (l *Loader) CatchUp(ctx context.Context) (next time.Time, err error) {
	records, err := l.store.Everything()
	if slices.ContainsFunc(records, func(rec record.Record) bool { return enforce.IsDue(l.store, rec) }) {
		err = l.write(ctx, func(s *enforce.Session) (err error) {
			if err := s.RecoverUnfinished(); err != nil {
				return err
			}
			records, err = s.Store.Everything()
			return err
		})
	}
	home := l.store.Subscribers()
	next, unread := home.NextUndo()
	if !next.IsZero() && !time.Now().Before(next) {
		err = errors.Join(err, enforce.Write(ctx, l.store, l.engine, func(*enforce.Session) error { return home.UndoWhatIsDue() }))
		next, unread = home.NextUndo()
	}
	for _, rec := range records {
		for _, rev := range rec.Revisions() {
			if until := rev.Until(); !until.IsZero() && (next.IsZero() || until.Before(next)) {
				next = until
			}
		}
	}
	return next, cmp.Or(err, unread)
}

// KeepsCounts reports whether the kernel has counts for SaveUsage to save.
func (l *Loader) KeepsCounts() bool { return l.store.Usage().IsInUse() }

// LastChange returns when a limit or a trial of subscribers was last set, changed or removed. It reads none of them.
func (l *Loader) LastChange() time.Time { return l.store.LastChange() }

// NeedsUpkeep reports whether the limit needs time to pass: it has a trial to undo, counts to save, or a line,
// a route or the time zone to watch.
func (s *Status) NeedsUpkeep() bool {
	return !s.Until.IsZero() || s.FollowsDefault() || s.State != Pending && (s.Limit.HasSchedule() || s.Limit.KeepsHistory() || s.Limit.MeasuresLatency())
}
