package loader

import (
	"context"
	"errors"
	"slices"

	"github.com/nettb/nettb/internal/hook"
	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/policy"
)

// Sweep finishes what an interrupted process left half done, and removes the limits of interfaces,
// containers and pods that are gone. Apply, Clear and Upgrade end with it.
func (l *Loader) Sweep(ctx context.Context) error {
	return l.write(ctx, func(s *session) error { return s.sweep(ctx) })
}

// sweep does not fail over one limit, which Status reports, as that would block work on the others.
func (s *session) sweep(ctx context.Context) error {
	records, err := s.loadAll()
	if err != nil {
		return err
	}
	for _, rec := range records {
		switch {
		case rec.damage != nil:
		case rec.isUnsettled():
			_ = s.settle(rec.id)
		case !s.isGone(rec, rec.Current):
			_ = s.dropStrayPins(rec)
		case s.mayReturn(ctx, rec):
			_ = s.release(rec)
		default:
			_ = s.remove(rec)
		}
	}
	return errors.Join(s.sweepOrphans(records), s.sweepPods(), s.records.Tidy(), s.pods.Tidy())
}

// finishInterrupted comes ahead of new changes, which would take a half-made qdisc for someone else's.
func (s *session) finishInterrupted() {
	records, _ := s.loadAll()
	for _, rec := range records {
		if rec.isUnsettled() {
			_ = s.settle(rec.id)
		}
	}
}

// settle brings the kernel back in line with whichever revision is in force.
func (s *session) settle(id string) error {
	rec, err := s.load(id)
	if err != nil || rec.damage != nil {
		return err
	}
	rev := s.inForce(rec)
	if rev == nil || rec.Clearing || s.isGone(rec, rev) {
		return s.remove(rec)
	}
	if rec.Next == nil {
		return s.dropStrayPins(rec)
	}
	step, err := s.again(rec, rev)
	if err == nil {
		err = s.getReady(step)
	}
	if err != nil {
		return err
	}
	return s.commit(step)
}

// again prepares to put a revision in force once more, where it is.
func (s *session) again(rec record, rev *revision) (*step, error) {
	at := s.relocate(rec, rev)
	if len(at.posts) == 0 {
		return nil, netdev.ErrUnreachable
	}
	return s.plan(rec, at, rev, &revision{Source: rev.Source, Edited: rev.Edited, Optional: rev.Optional, Limit: rev.Limit})
}

// dropStrayPins removes maps that were built for a change that was never recorded.
func (s *session) dropStrayPins(rec record) error {
	var keep []string
	for _, point := range s.touched(rec) {
		keep = append(keep, point.Name())
	}
	for _, loaded := range []*instance{rec.Current.Main, rec.Current.Guard} {
		if loaded != nil {
			keep = append(keep, loaded.Folder)
		}
	}
	return s.unpinAllBut(rec.id, keep)
}

// isGone reports whether all the revision's interfaces are certainly gone.
func (s *session) isGone(rec record, rev *revision) bool {
	mayHold := func(loaded *instance, points []hook.Point) bool {
		return slices.ContainsFunc(points, func(point hook.Point) bool {
			_, err := s.finder.Device(point.Address)
			return !errors.Is(err, netdev.ErrNoDevice) &&
				(!errors.Is(err, netdev.ErrUnreachable) || !s.hookAt(rec.id, point).IsReleased(loaded.Program))
		})
	}
	return len(rev.Points) > 0 && !mayHold(rev.Main, rev.Points) && !mayHold(rev.Guard, rev.guardPoints())
}

// mayReturn reports whether a container may yet want this limit back. Only the record remembers
// one that was set by hand; any other is kept only to show that a running container lacks it.
func (s *session) mayReturn(ctx context.Context, rec record) bool {
	if rec.Target.Kind != policy.Container {
		return false
	}
	if s.engine == nil {
		return true
	}
	_, err := s.engine.Locate(ctx, rec.Current.Sandbox.ID)
	if errors.Is(err, ErrStopped) {
		return rec.Current.Source.Origin == FromSet
	}
	return !errors.Is(err, ErrAbsent)
}

// sweepOrphans removes the maps of a limit that was never recorded.
func (s *session) sweepOrphans(records []record) error {
	ids, err := s.ids()
	for _, id := range ids {
		if !slices.ContainsFunc(records, func(rec record) bool { return rec.id == id }) {
			_ = s.release(record{id: id})
		}
	}
	return err
}

// sweepPods forgets the pods whose namespace cannot be found and that have no limit left.
func (s *session) sweepPods() error {
	ids, err := s.pods.IDs()
	for _, id := range ids {
		pod, damage := s.pods.Read(id)
		if damage == nil {
			if _, err := s.finder.Find(pod.namespace()); !errors.Is(err, netdev.ErrUnreachable) {
				continue
			}
		}
		if !slices.ContainsFunc(directions, func(direction policy.Direction) bool {
			rec, _ := s.load(pod.limitID(direction))
			return rec.exists()
		}) {
			err = errors.Join(err, s.pods.Delete(id))
		}
	}
	return err
}
