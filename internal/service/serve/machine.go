package serve

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/loader"
)

// machineWatch keeps limits in step with the time zone and the default routes. It asks, as the kernel
// announces neither a new zone nor the IPv4 routes that go with an interface.
type machineWatch struct {
	followed       loader.Followed
	readAt, restTo time.Time
	clock          string
	// routed has the interfaces' indexes. It is nil until the limits have followed some routes.
	routed []int
	// onDefault is where the limits were then. Another process may move them while the routes go and come back.
	onDefault []string
}

// read finds out what there is to watch, if a limit has changed.
func (w *machineWatch) read(l *loader.Loader) (err error) {
	if now := time.Now().Round(0); l.LastChange().After(w.readAt.Add(-fileTimeGrain)) || now.Before(w.readAt) {
		if w.followed, err = l.Followed(); err == nil {
			w.readAt = now
		}
	}
	return err
}

func (w *machineWatch) hasWork(l *loader.Loader) bool {
	return w.read(l) != nil || w.followed.Clock || w.followed.OnDefault != nil || w.followed.Holders
}

func (w *machineWatch) follow(ctx context.Context, l *loader.Loader, log *journal) {
	if time.Now().Before(w.restTo) {
		return
	}
	if err := errors.Join(w.read(l), w.followHolders(ctx, l), w.followClock(ctx, l, log), w.followRoutes(ctx, l, log)); err != nil && ctx.Err() == nil {
		log.report(err)
		w.restTo = time.Now().Add(undoRetry)
	}
}

// followHolders removes the temporary limit of a process that was killed.
func (w *machineWatch) followHolders(ctx context.Context, l *loader.Loader) (err error) {
	if w.followed.Holders {
		_, err = l.CatchUp(ctx)
	}
	return err
}

func (w *machineWatch) followClock(ctx context.Context, l *loader.Loader, log *journal) error {
	if !w.followed.Clock {
		return nil
	}
	clock := l.ClockID(w.followed)
	if clock == w.clock {
		return nil
	}
	limits, err := l.Status(ctx)
	stale := slices.DeleteFunc(limits, func(limit loader.Status) bool { return !limit.Limit.HasSchedule() || !hasStaleRule(limit) })
	if err == nil && len(stale) > 0 {
		var changes []loader.Change
		changes, err = l.Apply(ctx, restoring(stale), loader.ApplyOptions{KeepEdits: true, KeepGoing: true, SkipSweep: true})
		for _, change := range changes {
			log.record(change)
			err = errors.Join(err, change.Err)
		}
	}
	if err == nil {
		w.clock = clock
	}
	return err
}

func (w *machineWatch) followRoutes(ctx context.Context, l *loader.Loader, log *journal) error {
	if w.followed.OnDefault == nil {
		w.routed = nil
		return nil
	}
	start := time.Now()
	links, err := netdev.DefaultInterfaces()
	w.restTo = time.Now().Add(restFactor * time.Since(start)) // a router may have a million routes
	routed, names := []int{}, []string{}
	for _, link := range links {
		routed, names = append(routed, link.Index), append(names, link.Name)
	}
	// With no route, an interface may yet go and take its limit along, so their number counts too.
	if len(routed) == 0 && err == nil {
		var all []net.Interface
		all, err = net.Interfaces()
		routed = []int{0, len(all)}
	}
	if err != nil || slices.Equal(routed, w.routed) && slices.Equal(w.followed.OnDefault, w.onDefault) {
		return err
	}
	changes, err := l.FollowDefault(ctx, names)
	for _, change := range changes {
		log.record(change)
	}
	if err == nil {
		w.routed, w.onDefault = routed, w.followed.OnDefault
	}
	return err
}
