package loader

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nettb/nettb/policy"
)

var directions = []policy.Direction{policy.Egress, policy.Ingress}

// Set gives one target a limit, in place of any that it has in that direction.
func (l *Loader) Set(ctx context.Context, target policy.Target, direction policy.Direction, limit policy.Limit) error {
	_, err := l.Apply(ctx, []Request{{Target: target, Direction: direction, Edit: Replace(limit)}}, ApplyOptions{})
	return err
}

// Apply checks all the requests and their targets, and only then switches each limit, in one step.
// It reports on every limit that the requests name, changed or not. If the kernel refuses one after
// all, that limit stays as it was, and the changes made before it are returned with the error.
func (l *Loader) Apply(ctx context.Context, requests []Request, options ApplyOptions) (changes []Change, err error) {
	work := func(s *session) error {
		changes, err = s.apply(ctx, requests, options)
		return err
	}
	if options.DryRun {
		if err = needAdmin(); err == nil {
			err = l.read(work)
		}
		return changes, err
	}
	err = l.write(ctx, work)
	return changes, err
}

func (s *session) apply(ctx context.Context, requests []Request, options ApplyOptions) ([]Change, error) {
	sweeps := !options.DryRun && !options.SkipSweep
	if sweeps {
		s.finishInterrupted()
	}
	steps, err := s.prepareAll(ctx, requests, options)
	if err != nil {
		return nil, err
	}
	obsolete, err := s.obsolete(steps, options.Prune)
	if err != nil {
		return nil, err
	}
	if !options.DryRun {
		if err := s.getReady(steps...); err != nil {
			return nil, err
		}
	}
	var changes []Change
	for _, step := range steps {
		if !options.DryRun && step.Err == nil {
			if err := s.take(step); err != nil {
				step = failed(step.Target, step.Direction, fmt.Errorf("%s: %w", step.Target, err))
			}
		}
		if step.Err != nil && !options.KeepGoing {
			return changes, step.Err
		}
		changes = append(changes, step.Change)
	}
	removed, err := s.clear(obsolete, options.DryRun)
	if err == nil && sweeps {
		err = s.sweep(ctx)
	}
	return append(changes, removed...), err
}

// wish is a request at one of the locations that it names.
type wish struct {
	Request
	index int
	at    location
}

// prepareAll returns one step for each limit. An exact name beats a pattern, and an earlier
// pattern a later one.
func (s *session) prepareAll(ctx context.Context, requests []Request, options ApplyOptions) ([]*step, error) {
	var wishes []wish
	var steps []*step
	for index, request := range requests {
		request.Source.Origin = cmp.Or(request.Source.Origin, FromSet)
		request.Source.Pattern = request.Target.IsPattern() && request.Source.Origin == FromFile
		found, err := s.locate(ctx, request)
		if err != nil {
			steps = append(steps, failed(request.Target, request.Direction, &RequestError{index, err}))
		}
		for _, at := range found {
			switch i := slices.IndexFunc(wishes, func(w wish) bool { return w.at.id == at.id }); {
			case i < 0:
				wishes = append(wishes, wish{request, index, at})
			case request.Target.IsPattern():
			case wishes[i].Target.IsPattern():
				wishes[i] = wish{request, index, at}
			default:
				err := &policy.InvalidError{Key: "target", Err: fmt.Errorf("%s is the same as %s; keep one", request.Target, wishes[i].Target)}
				steps = append(steps, failed(request.Target, request.Direction, &RequestError{index, err}))
			}
		}
	}
	for _, wish := range wishes {
		step, err := s.prepare(wish, options.KeepEdits)
		if err != nil {
			step = failed(wish.at.target, wish.Direction, &RequestError{wish.index, err})
			step.record.id = wish.at.id
		}
		steps = append(steps, step)
	}
	if i := slices.IndexFunc(steps, func(s *step) bool { return s.Err != nil }); i >= 0 && !options.KeepGoing {
		return nil, steps[i].Err
	}
	return steps, nil
}

// failed returns the step that leaves a target as it is.
func failed(target policy.Target, direction policy.Direction, err error) *step {
	return &step{Change: Change{Target: target, Direction: direction, Action: Unchanged, Err: err}}
}

// spares reports whether the step failed for what may be the record's target.
func (s *step) spares(rec record) bool {
	isByID := s.Target.Kind == policy.Container && strings.HasPrefix(rec.latest().Sandbox.ID, s.Target.Owner)
	return s.Err != nil && s.Direction == rec.Direction && (names(s.Target, rec.Target) || isByID)
}

// obsolete lists the records that came from the pruned source and are no longer asked for.
func (s *session) obsolete(steps []*step, prune *Source) ([]record, error) {
	if prune == nil {
		return nil, nil
	}
	wanted := map[string]bool{}
	for _, step := range steps {
		wanted[step.record.id], wanted[step.replaces] = true, true
	}
	records, err := s.loadAll()
	return slices.DeleteFunc(records, func(rec record) bool {
		rev := rec.latest()
		return wanted[rec.id] || rev == nil || rev.Source.Origin != prune.Origin || rev.Source.File != prune.File ||
			slices.ContainsFunc(steps, func(s *step) bool { return s.spares(rec) })
	}), err
}

// getReady makes sure that programs can be loaded and pinned, if any step needs that.
func (s *session) getReady(steps ...*step) error {
	i := slices.IndexFunc(steps, (*step).needsKernel)
	if i < 0 {
		return nil
	}
	if err := needLoading(); err != nil {
		return err
	}
	warning, err := s.dir.Mount()
	if warning != "" {
		steps[i].Warnings = append(steps[i].Warnings, warning)
	}
	return err
}
