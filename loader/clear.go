package loader

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/record"
)

// Clear removes limits that Status has listed, whatever their state, and then sweeps. It needs no
// free space.
func (l *Loader) Clear(ctx context.Context, limits ...Status) (changes []Change, err error) {
	err = l.write(ctx, func(s *enforce.Session) error {
		var records []record.Record
		for _, limit := range limits {
			if rec := s.Store.Load(record.ID(limit.ID)); rec.Exists() && filepath.Base(limit.ID) == limit.ID {
				records = append(records, rec)
			}
		}
		changes, err = remove(s, withFollowers(s, records), false)
		return errors.Join(err, s.Sweep())
	})
	return changes, err
}

// remove goes on after a failure, so that one limit cannot keep the others in place.
func remove(s *enforce.Session, records []record.Record, isDryRun bool) (changes []Change, err error) {
	for _, rec := range records {
		change := Change{Target: s.NameOf(rec), Direction: rec.Direction, Action: Removed, Warnings: removalWarnings(s, rec, records)}
		if rev := rec.Latest(); rev != nil {
			change.Before = &rev.Limit
		}
		if !isDryRun {
			if failure := s.Remove(rec); failure != nil {
				err = errors.Join(err, fmt.Errorf("clear %s: %w", change.Target, failure))
				continue
			}
		}
		changes = append(changes, change)
	}
	return changes, err
}
