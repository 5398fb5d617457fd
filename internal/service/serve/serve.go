// Package serve keeps limits in force while interfaces, cgroups, containers and pods come and go.
//
// An event leads to a quick pass over what it concerns. A full pass follows whatever has gone, and
// also runs at intervals, so that a lost event costs only time. The limits live in the kernel:
// however the service ends, they stay.
package serve

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/service/metrics"
	"github.com/nettb/nettb/loader"
)

const (
	// Between full passes the service rests restFactor times as long as the last one took, within
	// these bounds, so that it stays cheap with many limits.
	restFactor, shortestRest, longestRest = 20, 5 * time.Second, 30 * time.Second
	// Under LongRests, these replace the factor and the longest rest.
	longRestFactor, longestLongRest = 400, 2 * time.Minute
	// gatherTime delays a full pass that an event calls for, so that many events need only one.
	gatherTime = 500 * time.Millisecond
	// retryTime is the pause before a source of events is tried again.
	retryTime = 500 * time.Millisecond
)

// Options say what to serve. Only Loader and Log are required.
type Options struct {
	Loader *loader.Loader
	Log    *slog.Logger
	// File is applied first, and read again for each value from Reload.
	File   *config.File
	Reload <-chan os.Signal
	// Platform has the containers or pods to follow.
	Platform Platform
	// Metrics is the address at which to answer Prometheus, if any.
	Metrics string
	// Page says what is served there.
	Page metrics.Options
	// LongRests has a full pass that no event calls for wait up to two minutes, and sweep only if a
	// limit is broken. It is for a host with hundreds of limits whose source reports every change.
	LongRests bool
	// Tried is told what has become of each limit that the service set, or failed to.
	Tried func(loader.Change)
}

type service struct {
	Options
	journal journal
	rules   ruleWatch
	quotas  quotaWatch
	// links has the names of interfaces that have come or gone, and arrivals the workloads that have come.
	links    chan string
	arrivals chan arrival
	// stale asks for a full pass soon, and urgent for one at once.
	stale, urgent alarm
	// isQuiet is set from a full pass until an event calls for the next.
	isQuiet bool
	// started is closed after the first pass.
	started chan struct{}
}

// alarm wakes the service once, however often it has rung.
type alarm chan struct{}

func (a alarm) ring() {
	select {
	case a <- struct{}{}:
	default:
	}
}

// Run serves until ctx ends, which is no error. It fails if the first pass cannot be made at all,
// as for want of privileges. Later faults, and those of a single target, are logged.
func Run(ctx context.Context, options Options) error {
	const backlog = 1024
	options.Loader = options.Loader.SavingOnRequest()
	s := &service{
		Options: options, journal: journal{log: options.Log},
		links: make(chan string, backlog), arrivals: make(chan arrival, backlog),
		stale: make(alarm, 1), urgent: make(alarm, 1), started: make(chan struct{}),
	}
	group, running := errgroup.WithContext(ctx)
	if s.Metrics != "" {
		answer, err := s.openMetrics(running)
		if err != nil {
			return err
		}
		group.Go(answer)
	}
	group.Go(func() error { return s.followLinks(running) })
	if s.Platform != nil {
		group.Go(func() error { return s.followPlatform(running) })
	}
	group.Go(func() error { return s.followQuotas(running) })
	group.Go(func() error { return s.work(running) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	s.Log.Info("stopped; the limits stay in force")
	return nil
}

// work makes all the passes, one at a time.
func (s *service) work(ctx context.Context) error {
	defer s.announce()()
	if err := s.fullPass(ctx, dropEdits); err != nil {
		return err
	}
	close(s.started)
	// The first save shows at once if the data folder cannot be written.
	u := &upkeep{loader: s.Loader, faults: journal{log: s.Log}}
	u.save(ctx)
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { u.run(ctx, nil) })
	s.Log.Info("ready")
	s.journal.report(notifyReady())
	var routes machineWatch
	due := time.Now().Add(shortestRest)
	for ctx.Err() == nil {
		var err error
		select {
		case <-ctx.Done():
		case name := <-s.links:
			err = s.linkPass(ctx, name)
		case workload := <-s.arrivals:
			err = s.workloadPass(ctx, workload)
			if workload.isNew {
				s.stale.ring() // it may be the source of another limit's rule
			}
		case <-s.rules.nextPoll():
			if s.rules.haveChanged() {
				s.urgent.ring()
			}
		case <-s.Reload:
			err = s.reload(ctx)
		case <-s.stale:
			due, s.isQuiet = time.Now().Add(min(gatherTime, time.Until(due))), false
		case <-s.urgent:
			due, s.isQuiet = time.Now(), false
		case <-time.After(time.Until(due)):
			start := time.Now()
			// A change by hand to the file's default must have moved on before the pass prunes the interface that it was on.
			if routes.read(s.Loader) == nil {
				_ = routes.followRoutes(ctx, s.Loader, &s.journal) // the upkeep reports it
			}
			err = s.fullPass(ctx, keepEdits)
			due, s.isQuiet = time.Now().Add(s.restAfter(time.Since(start))), true
		}
		if !errors.Is(err, context.Canceled) {
			s.journal.report(err)
		}
	}
	return nil
}

func (s *service) restAfter(pass time.Duration) time.Duration {
	if s.LongRests {
		return min(max(longRestFactor*pass, shortestRest), longestLongRest)
	}
	return min(max(restFactor*pass, shortestRest), longestRest)
}

// persist follows a source of events again each time that it fails, until ctx ends.
func persist(ctx context.Context, follow func() error, failed func(error)) error {
	for {
		if err := follow(); ctx.Err() == nil {
			failed(err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(retryTime):
		}
	}
}

func send[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}
