// Package follow looks after the limits that measure round trips. It reports the line's delay, and
// moves a rate that follows the line.
package follow

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/line"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const (
	// A line is read this often while a rate follows it under load, and otherwise more rarely.
	busyTick, idleTick = 20 * time.Millisecond, 100 * time.Millisecond
	// checkEvery is how soon a change to the limit is noticed, and retryEvery the pause after a failure.
	checkEvery, retryEvery = 500 * time.Millisecond, time.Second
	// What has been learnt is saved at most this often, and only if it has moved by this part.
	saveEvery, worthSaving = time.Minute, 0.1
	// A fault is reported for this long after it has last happened.
	faultKept = 3 * time.Second

	ethernetHeader = 14
)

// keeper looks after one limit. What it knows of the line outlasts a change that leaves the bounds alone.
type keeper struct {
	loader *loader.Loader
	failed func(error)

	bounds   policy.Rate
	follower *line.Follower // nil for a fixed rate
	watch    *line.Watch
	count    line.Count

	report           maps.LineReport
	faultAt, savedAt time.Duration
	setAfter         time.Duration
}

// Run looks after one of the limits that [loader.Loader.Lines] lists, until ctx ends. It waits while
// another process does so. It tells failed of each fault, and goes on.
func Run(ctx context.Context, l *loader.Loader, id string, failed func(error)) {
	k := &keeper{loader: l, failed: failed}
	for ctx.Err() == nil {
		pause := retryEvery
		switch err := k.keep(ctx, id); {
		case errors.Is(err, loader.ErrLineChanged):
			pause = idleTick
		case errors.Is(err, state.ErrHeld), errors.Is(err, loader.ErrAbsent), ctx.Err() != nil:
		default:
			failed(fmt.Errorf("measure round trips: %w", err))
		}
		sleep(ctx, pause)
	}
}

func sleep(ctx context.Context, span time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(span):
	}
}

// keep returns when ctx ends, or the limit must be opened anew.
func (k *keeper) keep(ctx context.Context, id string) error {
	n, err := k.loader.OpenLine(ctx, id)
	if err != nil {
		return err
	}
	defer n.Close()
	hold, err := state.Dir(k.loader.StateDir()).HoldAlone("line-" + id)
	if err != nil {
		return err
	}
	defer hold.Close()
	if err := n.Check(ctx); err != nil {
		return err
	}
	if err := n.Tap(ctx); err != nil {
		return errors.Join(err, n.Report(maps.LineReport{At: maps.Now(), Fault: "the line is not measured: " + err.Error()}))
	}
	k.adopt(n)
	defer k.leave(ctx, n)
	hosts := &hosts{line: n}
	defer hosts.close()
	crossed, _, err := n.Read() // those samples have met the queue
	for checked := maps.Now(); err == nil && ctx.Err() == nil; {
		tick := idleTick
		if k.follower != nil && k.watch.IsLoaded() {
			tick = busyTick
		}
		sleep(ctx, hosts.until(tick))
		if crossed, err = k.step(ctx, n, hosts, crossed); err == nil && maps.Now()-checked >= checkEvery {
			checked, err = maps.Now(), n.Check(ctx)
		}
	}
	return err
}

// adopt starts afresh, unless the limit is still as the keeper has left it.
func (k *keeper) adopt(n *loader.Line) {
	bounds, rate := n.Limit.Shared.Rate, float64(n.Rate())
	if k.watch != nil && bounds == k.bounds {
		return
	}
	k.bounds, k.follower, k.watch, k.report = bounds, nil, line.NewWatch(n.IsDownload()), maps.LineReport{}
	if bounds.Follows() {
		k.follower = line.NewFollower(n.IsDownload(), float64(bounds.Least), float64(bounds.PerSecond), rate, n.Learnt() != 0)
		k.watch = k.follower.Watch
	}
}

func (k *keeper) step(ctx context.Context, n *loader.Line, hosts *hosts, before maps.Count) (maps.Count, error) {
	crossed, samples, err := n.Read()
	if err != nil {
		return crossed, err
	}
	now, more := maps.Now(), crossed.Minus(before)
	k.count = line.Count{At: now, Bytes: k.count.Bytes + lineBytes(more, n.Limit.Overhead.Line()), Packets: k.count.Packets + float64(more.Packets)}
	if k.watch.NeedsTrust() {
		k.note(n, "its flows cannot be read", hosts.survey(now))
	}
	reading := line.Reading{Count: k.count, Samples: samples, Trusted: hosts.trusted()}
	if k.follower == nil {
		k.watch.Read(reading, float64(n.Rate()))
	} else if err := k.follow(ctx, n, k.follower.Step(reading)); err != nil {
		return crossed, err
	} else {
		k.note(n, "its probes fail", hosts.probe(ctx, k.follower.ProbeGap(), samples))
	}
	k.report.At, k.report.IsProbing = now, hosts.isProbing
	k.report.Delay, k.report.KnowsDelay = k.watch.Delay()
	if carried := k.watch.Crowded(); carried > 0 && (k.follower == nil || carried < float64(k.bounds.Least)) {
		k.report.Crowded = maps.Crowding{At: now, Delay: k.report.Delay, BitsPerSecond: uint64(carried)}
	}
	if now-k.faultAt > faultKept {
		k.report.Fault = ""
	}
	if now-k.savedAt >= saveEvery {
		k.save(n)
	}
	return crossed, n.Report(k.report)
}

// lineBytes adds the overhead as if all packets had the same length.
func lineBytes(frames maps.Count, overhead policy.Line) float64 {
	if overhead == (policy.Line{}) || frames.Packets == 0 {
		return float64(frames.Bytes)
	}
	return float64(frames.Packets) * float64(overhead.Cost(int(frames.Bytes/frames.Packets)-ethernetHeader))
}

// follow puts the rate in force, to three digits. It fails only if the limit has been changed.
func (k *keeper) follow(ctx context.Context, n *loader.Line, rate float64) error {
	unit := math.Pow10(int(math.Log10(rate)) - 2)
	rounded := k.bounds.Bound(uint64(math.Round(rate/unit) * unit))
	isAtBound := rounded == k.bounds.Least || rounded == k.bounds.PerSecond
	if rounded == n.Rate() || !isAtBound && !line.IsWorthSetting(float64(n.Rate()), rate) || maps.Now() < k.setAfter {
		return nil
	}
	err := n.SetRate(ctx, rounded)
	if err == nil || errors.Is(err, loader.ErrLineChanged) || ctx.Err() != nil {
		return err
	}
	k.note(n, "its rate cannot follow the line", err)
	k.setAfter = maps.Now() + retryEvery
	return nil
}

// leave ends a drain that is under way, if this is the keeper's end, and saves.
func (k *keeper) leave(ctx context.Context, n *loader.Line) {
	if ctx.Err() != nil && k.follower != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), retryEvery)
		defer cancel()
		_ = k.follow(last, n, k.follower.Settled()) // a limit that has been changed is no longer its concern
	}
	k.save(n)
}

func (k *keeper) save(n *loader.Line) {
	if k.follower == nil || !k.follower.HasLearnt() {
		return
	}
	learnt := k.follower.Settled()
	if k.savedAt = maps.Now(); math.Abs(learnt-float64(n.Learnt())) > worthSaving*learnt {
		k.note(n, "it will not start from this rate after a reboot", n.Learn(uint64(learnt)))
	}
}

// note puts a fault, if there is one, in the log and in the limit's status.
func (k *keeper) note(n *loader.Line, effect string, err error) {
	if err == nil {
		return
	}
	fault := effect + ": " + err.Error()
	if fault != k.report.Fault {
		k.failed(fmt.Errorf("%s %s: %s", n.Target, n.Direction, fault))
	}
	k.report.Fault, k.faultAt = fault, maps.Now()
}
