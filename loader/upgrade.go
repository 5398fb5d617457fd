package loader

import (
	"context"
	"errors"
	"fmt"

	"github.com/nettb/nettb/internal/engine/enforce"
)

// Upgrade swaps each limit's program for the one in this binary, in one step, and keeps its
// buckets, counters and flows. It goes on past a limit that it cannot upgrade, and names those
// in its error.
func (l *Loader) Upgrade(ctx context.Context) (changes []Change, err error) {
	err = l.write(ctx, func(s *enforce.Session) error {
		if err := errors.Join(enforce.NeedLoading(), s.Sweep()); err != nil {
			return err
		}
		records, failures := s.Store.All()
		steps := make([]*step, len(records))
		for i, rec := range records {
			steps[i] = &step{target: s.NameOf(rec), direction: rec.Direction}
			steps[i].change, steps[i].err = s.PlanUpgrade(rec)
		}
		if err := take(s, steps, true); err != nil {
			return err
		}
		for _, step := range steps {
			switch {
			case step.err != nil:
				failures = errors.Join(failures, fmt.Errorf("%s (%s): %w", step.target, step.direction, step.err))
			case step.change == nil:
				changes = append(changes, Change{Target: step.target, Direction: step.direction, Action: Unchanged})
			default:
				changes = append(changes, describe(step.change))
			}
		}
		return failures
	})
	return changes, err
}
