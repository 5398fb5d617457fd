package loader

import (
	"context"
	"errors"
	"fmt"

	"github.com/nettb/nettb/bpf"
)

// Upgrade swaps each limit's program for the one in this binary, in one step, and keeps its
// buckets, counters and flows. It goes on past a limit that it cannot upgrade, and names those
// in its error.
func (l *Loader) Upgrade(ctx context.Context) (changes []Change, err error) {
	err = l.write(ctx, func(s *session) error {
		if err := needLoading(); err != nil {
			return err
		}
		if err := s.sweep(ctx); err != nil {
			return err
		}
		records, failures := s.loadAll()
		for _, rec := range records {
			change, err := s.upgrade(rec)
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s (%s): %w", s.nameOf(rec, rec.Current), rec.Direction, err))
				continue
			}
			changes = append(changes, change)
		}
		return failures
	})
	return changes, err
}

func (s *session) upgrade(rec record) (Change, error) {
	if rec.damage != nil {
		return Change{}, fmt.Errorf("%w; %s", rec.damage, clearAdvice)
	}
	rev := s.inForce(rec)
	if rev == nil || !rev.isOutdated() || s.isGone(rec, rev) {
		return Change{Target: s.nameOf(rec, rev), Direction: rec.Direction, Action: Unchanged}, nil
	}
	step, err := s.again(rec, rev)
	if err != nil {
		return Change{}, err
	}
	step.Action = Upgraded
	if err := s.getReady(step); err != nil {
		return Change{}, err
	}
	return step.Change, s.take(step)
}

// isOutdated reports whether the revision runs another build's program.
func (r *revision) isOutdated() bool {
	return r.Main != nil && r.Main.Build != bpf.Build() || r.Guard != nil && r.Guard.Build != bpf.Build()
}
