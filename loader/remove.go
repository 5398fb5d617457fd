package loader

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/nettb/nettb/internal/hook"
	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/policy"
)

const clearAdvice = "clear it, and set it again"

// Clear removes limits that Status has listed, whatever their state, and then sweeps.
func (l *Loader) Clear(ctx context.Context, limits ...Status) (changes []Change, err error) {
	err = l.write(ctx, func(s *session) error {
		var records []record
		for _, limit := range limits {
			rec, err := s.load(limit.ID)
			if err != nil {
				return err
			}
			if rec.exists() {
				records = append(records, rec)
			}
		}
		changes, err = s.clear(records, false)
		return errors.Join(err, s.sweep(ctx))
	})
	return changes, err
}

// clear goes on after a failure, so that one limit cannot keep the others in place.
func (s *session) clear(records []record, isDryRun bool) (changes []Change, err error) {
	for _, rec := range records {
		change := Change{Target: s.nameOf(rec, rec.latest()), Direction: rec.Direction, Action: Removed}
		if rev := rec.latest(); rev != nil {
			change.Before, change.Warnings = &rev.Limit, s.outOfReach(rec, rev)
		}
		if !isDryRun {
			if failure := s.remove(rec); failure != nil {
				err = errors.Join(err, fmt.Errorf("clear %s: %w", change.Target, failure))
				continue
			}
		}
		changes = append(changes, change)
	}
	return changes, err
}

// outOfReach warns of a namespace that still exists but cannot be entered to clean up.
func (s *session) outOfReach(rec record, rev *revision) []string {
	for _, point := range rev.Points {
		if _, err := s.finder.Find(point.Namespace); errors.Is(err, netdev.ErrUnreachable) && !s.hookAt(rec.id, point).IsReleased(rev.Main.Program) {
			return []string{"its network namespace is out of reach, so nettb's qdisc and, without tcx, the limit itself stay until that ends"}
		}
	}
	return nil
}

func (s *session) remove(rec record) error {
	if rec.exists() && rec.damage == nil {
		rec.Clearing = true
		if err := s.store(rec); err != nil {
			return err
		}
	}
	if err := s.release(rec); err != nil {
		return err
	}
	return s.records.Delete(rec.id)
}

// release takes all of a limit out of the kernel.
func (s *session) release(rec record) error {
	for _, point := range s.touched(rec) {
		if err := s.vacate(rec, point); err != nil {
			return err
		}
	}
	return os.RemoveAll(s.dir.Pins(rec.id))
}

// touched lists every point where the limit may have left something. The record and the bpffs
// each know them, so either may be lost.
func (s *session) touched(rec record) []hook.Point {
	var known, points []hook.Point
	for _, rev := range rec.revisions() {
		known = slices.Concat(rev.Points, rev.guardPoints(), known)
	}
	for _, point := range append(known, hook.Remembered(s.dir.Pins(rec.id))...) {
		if !hasPoint(points, point) {
			points = append(points, point)
		}
	}
	return points
}

func hasPoint(points []hook.Point, point hook.Point) bool {
	return slices.ContainsFunc(points, func(other hook.Point) bool { return other.Name() == point.Name() })
}

// vacate takes the program off a point, and then its queue.
func (s *session) vacate(rec record, point hook.Point) error {
	attached := s.hookAt(rec.id, point)
	device, err := s.finder.Device(point.Address)
	switch {
	case isMissing(err):
		err = attached.Detach(nil)
	case err == nil:
		if err = attached.Detach(&device); err == nil {
			_, err = s.removeQueue(rec, point, device)
		}
	}
	// A device may go at any moment, and takes all with it.
	if _, recheck := s.finder.Device(point.Address); err != nil && !isMissing(recheck) {
		return err
	}
	return attached.Forget()
}

func isMissing(err error) bool {
	return errors.Is(err, netdev.ErrNoDevice) || errors.Is(err, netdev.ErrUnreachable)
}

// removeQueue removes nettb's qdisc from a point, unless it is another limit's.
func (s *session) removeQueue(rec record, point hook.Point, device netdev.Device) (lost uint32, err error) {
	if point.Side != policy.Egress {
		return 0, nil
	}
	return queue.Remove(device, func() bool {
		if rec.Current.queuesAt(point.Address) || rec.Next.queuesAt(point.Address) {
			return true
		}
		_, isTaken := s.queueOwner(rec.id, point.Address)
		return !isTaken
	})
}

// tidy removes all that the record's next revision, which is now in force, does not use.
func (s *session) tidy(rec record, waiting *queue.Queue) error {
	next := rec.Next
	keep := []string{next.Main.Folder}
	if next.Guard != nil {
		keep = append(keep, next.Guard.Folder)
	}
	for _, point := range s.touched(rec) {
		var err error
		switch {
		case hasPoint(next.Points, point):
			err = s.tidyQueue(rec, point, waiting)
		case !hasPoint(next.guardPoints(), point):
			err = s.vacate(rec, point)
		}
		if err != nil {
			return err
		}
		keep = append(keep, point.Name())
	}
	return s.unpinAllBut(rec.id, keep)
}

func (s *session) tidyQueue(rec record, point hook.Point, waiting *queue.Queue) error {
	device, err := s.finder.Device(point.Address)
	if err != nil {
		return err
	}
	var lost uint32
	if waiting == nil {
		lost, err = s.removeQueue(rec, point, device)
	} else {
		lost, err = waiting.Finish(device)
	}
	rec.Next.LostPackets += int64(lost)
	return err
}

func (s *session) unpinAllBut(id string, keep []string) error {
	entries, err := os.ReadDir(s.dir.Pins(id))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if !slices.Contains(keep, entry.Name()) {
			err = errors.Join(err, os.RemoveAll(s.dir.Pins(id, entry.Name())))
		}
	}
	return err
}
