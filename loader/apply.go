package loader

import (
	"cmp"
	"context"
	"fmt"
	"slices"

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
	steps, err := s.prepareAll(ctx, requests, options)
	if err != nil {
		return nil, err
	}
	obsolete, err := s.obsolete(steps, options.Prune)
	if err != nil {
		return nil, err
	}
	if !options.DryRun {
		if err := s.getReady(steps); err != nil {
			return nil, err
		}
	}
	var changes []Change
	for _, step := range steps {
		if !options.DryRun {
			if err := s.take(step); err != nil {
				return changes, fmt.Errorf("%s: %w", step.Target, err)
			}
		}
		changes = append(changes, step.Change)
	}
	removed, err := s.clear(obsolete, options.DryRun)
	if err == nil && !options.DryRun && !options.SkipSweep {
		err = s.sweep(ctx)
	}
	return append(changes, removed...), err
}

// wish is a request at one of the locations that it names.
type wish struct {
	Request
	at location
}

// prepareAll returns one step for each limit. An exact name beats a pattern, and an earlier
// pattern a later one.
func (s *session) prepareAll(ctx context.Context, requests []Request, options ApplyOptions) ([]*step, error) {
	var wishes []wish
	for _, request := range requests {
		request.Source.Origin = cmp.Or(request.Source.Origin, FromSet)
		request.Source.Pattern = request.Target.IsPattern() && request.Source.Origin == FromFile
		found, err := s.locate(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, at := range found {
			switch i := slices.IndexFunc(wishes, func(w wish) bool { return w.at.id == at.id }); {
			case i < 0:
				wishes = append(wishes, wish{request, at})
			case request.Target.IsPattern():
			case wishes[i].Target.IsPattern():
				wishes[i] = wish{request, at}
			default:
				return nil, &policy.InvalidError{Key: "target", Err: fmt.Errorf("%s is the same as %s; keep one", request.Target, wishes[i].Target)}
			}
		}
	}
	var steps []*step
	for _, wish := range wishes {
		step, err := s.prepare(wish, options.KeepEdits)
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	return steps, nil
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
		return wanted[rec.id] || rev == nil || rev.Source.Origin != prune.Origin || rev.Source.File != prune.File
	}), err
}

// getReady makes sure that programs can be loaded and pinned, if any step needs that.
func (s *session) getReady(steps []*step) error {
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
