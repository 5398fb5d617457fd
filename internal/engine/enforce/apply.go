package enforce

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
)

// The number of limits that are changed at once. Most of a change's time goes in waiting for the kernel.
const sideBySide = 16

// ErrSkipped is the outcome of a change that was not tried, as another had failed.
var ErrSkipped = errors.New("was not tried")

// Apply makes the changes, and returns the outcome of each. A limit whose change fails stays as it
// was. Unless keepGoing, no further change starts after that. Its own error means that none was tried.
func (s *Session) Apply(changes []*Change, keepGoing bool) ([]error, error) {
	if err := s.getReady(changes...); err != nil {
		return nil, err
	}
	if err := s.makeWay(changes); err != nil {
		return nil, err
	}
	outcomes := make([]error, len(changes))
	var hasFailed atomic.Bool
	var group errgroup.Group
	group.SetLimit(sideBySide)
	for _, isFirst := range []bool{true, false} {
		for i, c := range changes {
			if c.GoesFirst != isFirst {
				continue
			}
			group.Go(func() error {
				if hasFailed.Load() && !keepGoing {
					outcomes[i] = ErrSkipped
				} else if outcomes[i] = s.apply(c); outcomes[i] != nil {
					hasFailed.Store(true)
				}
				return nil
			})
		}
		_ = group.Wait() // the outcomes have the errors
	}
	return outcomes, nil
}

func (c *Change) needsKernel() bool { return c.Action != Unchanged && !c.Next.IsPending() }

// getReady makes sure that programs can be loaded and pinned, if any change needs that.
func (s *Session) getReady(changes ...*Change) error {
	i := slices.IndexFunc(changes, (*Change).needsKernel)
	if i < 0 {
		return nil
	}
	if err := NeedLoading(); err != nil {
		return err
	}
	if s.Store.Holder != "" && changes[i].ID.Holder() != "" {
		return s.Store.MountForNow()
	}
	warning, err := s.Store.Mount()
	if warning != "" {
		changes[i].Warnings = append(changes[i].Warnings, warning)
	}
	return err
}

// apply carries out one change, and restores the old limit if that fails.
func (s *Session) apply(c *Change) (err error) {
	switch was, now := c.Previous, c.Next; {
	case c.needsKernel():
		if err = s.commit(c); err != nil {
			return s.recoverFrom(err, c.ID)
		}
	case c.Action != Unchanged:
		err = s.save(c.Record, now, nil)
	case !was.Equal(now.Asked()) || c.isRenamed || c.Failure != "":
		kept := *was
		kept.Wanted = now.Wanted
		err = s.save(c.Record, &kept, nil)
	}
	if c.isRenamed && c.Previous != nil && c.Next.Usage.Name != "" {
		_ = s.Store.Usage().AskForSave() // else the next regular one gives the counts to the new name
	}
	if err != nil || c.Replaces == "" {
		return err
	}
	return s.Store.Delete(c.Replaces)
}

// recoverFrom recovers after a change has failed. It adds its own failure, unless that is the same.
func (s *Session) recoverFrom(failure error, id record.ID) error {
	if err := s.recover(s.Store.Load(id)); err != nil && err.Error() != failure.Error() {
		return fmt.Errorf("%w; restoring the limit failed too: %w", failure, err)
	}
	return failure
}

// commit takes the parts through the steps of a change. Up to the switch the old revision holds,
// and from then on the new. If the process is killed on the way, the next writer recovers.
func (s *Session) commit(c *Change) error {
	parts := s.parts()
	defer func() {
		for _, p := range parts {
			p.Close()
		}
	}()
	for _, step := range []func() error{
		func() error { return c.atOnce(parts, part.Part.Build) },
		func() error { return s.save(c.Record, c.Previous, c.Next) },
		func() error { return c.RememberHooks(c.Next) },
		func() error { return c.inTurn(parts, part.Part.Prepare) },
		func() error { return c.atOnce(parts, part.Part.Switch) },
		func() error { return c.inTurn(parts, part.Part.Tidy) },
		func() error { return s.release(c.Limit, c.Next) },
		func() error { return s.save(c.Record, c.Next, nil) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) save(rec record.Record, current, next *record.Revision) error {
	rec.Current, rec.Next, rec.Clearing, rec.Failure = current, next, false, ""
	return s.Store.Save(rec)
}

func (c *Change) inTurn(parts []part.Part, step func(part.Part, *part.Change) error) error {
	for _, p := range parts {
		if err := step(p, &c.Change); err != nil {
			return err
		}
	}
	return nil
}

func (c *Change) atOnce(parts []part.Part, step func(part.Part, *part.Change) error) error {
	var group errgroup.Group
	for _, p := range parts {
		group.Go(func() error { return step(p, &c.Change) })
	}
	return group.Wait()
}
