package serve

import (
	"context"
	"errors"
	"slices"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// edits says what a pass does with changes that were made by hand.
type edits bool

const keepEdits, dropEdits edits = true, false

var errSuperseded = errors.New("the limit has changed since it was listed")

// fullPass brings every limit in line, and removes what is no longer wanted or has lost its target.
func (s *service) fullPass(ctx context.Context, edits edits) error {
	if s.File != nil {
		options := loader.ApplyOptions{KeepEdits: bool(edits), Prune: sourceOf(s.File)}
		if err := s.applyFile(ctx, everyTarget, options); err != nil {
			return err
		}
	}
	limits, err := s.Loader.Status(ctx)
	if err != nil {
		return err
	}
	s.rules.watch(limits)
	s.quotas.watch(limits)
	// Between reloads, a container whose limit holds needs no word with the engine.
	var due []loader.Status
	for _, limit := range limits {
		if edits == keepEdits && limit.State != loader.Broken {
			continue
		}
		if hasStaleRule(limit) || limit.IFB != "" || restsOnFQ(limit) || s.Platform != nil && isSetOnContainer(limit) {
			due = append(due, limit)
		}
	}
	if err := s.applyPlatform(ctx, limits, edits); err != nil {
		return err
	}
	if err := s.apply(ctx, restoring(due), loader.ApplyOptions{KeepEdits: true}); err != nil {
		return err
	}
	if !s.LongRests || !s.isQuiet || slices.ContainsFunc(limits, isBroken) {
		if err := s.Loader.Sweep(ctx); err != nil {
			return err
		}
	}
	s.journal.endRound()
	return nil
}

func isBroken(limit loader.Status) bool { return limit.State == loader.Broken }

// apply fails only if it can do nothing at all. It logs what becomes of each target.
func (s *service) apply(ctx context.Context, requests []loader.Request, options loader.ApplyOptions) error {
	return s.applyAndTell(ctx, requests, options, s.tell)
}

func (s *service) tell(change loader.Change) {
	if s.journal.record(change); s.Tried != nil {
		s.Tried(change)
	}
}

func (s *service) applyAndTell(ctx context.Context, requests []loader.Request, options loader.ApplyOptions, tell func(loader.Change)) error {
	if len(requests) == 0 && options.Prune == nil {
		return nil
	}
	options.KeepGoing, options.SkipSweep = true, true
	changes, err := s.Loader.Apply(ctx, requests, options)
	for _, change := range changes {
		isMoot := errors.Is(change.Err, loader.ErrStopped) || errors.Is(change.Err, loader.ErrAbsent) ||
			errors.Is(change.Err, errSuperseded) || errors.Is(change.Err, context.Canceled)
		if !isMoot {
			tell(change)
		}
	}
	return err
}

// restsOnFQ reports whether an interface's limit needs an fq on each transmit queue, which one
// that `ethtool -L` adds does not have.
func restsOnFQ(limit loader.Status) bool {
	return limit.Resolved.Qdisc == policy.FQ && limit.Sandbox.ID == "" && !limit.IsGone()
}

// restoring returns the requests that put limits back in force as they are.
func restoring(limits []loader.Status) (requests []loader.Request) {
	for _, limit := range limits {
		target := limit.Target
		if target.Kind == policy.Container {
			target.Owner = limit.Sandbox.ID
		}
		requests = append(requests, loader.Request{
			Target: target, Direction: limit.Direction,
			// A limit that has just been cleared must not come back.
			Edit: func(found *policy.Limit) error {
				if !found.Equal(limit.Limit) {
					return errSuperseded
				}
				return nil
			},
		})
	}
	return requests
}
