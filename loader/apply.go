package loader

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/policy"
)

// Set gives one target a limit, in place of any that it has in that direction.
func (l *Loader) Set(ctx context.Context, target policy.Target, direction policy.Direction, limit policy.Limit) error {
	_, err := l.Apply(ctx, []Request{{Target: target, Direction: direction, Edit: Replace(limit), Reread: true, RereadSites: true}}, ApplyOptions{})
	return err
}

// Apply checks all the requests and their targets, and only then switches each limit, in one step.
// It reports on every limit that the requests name, changed or not. If the kernel refuses one after
// all, that limit stays as it was, and the changes that were made are returned with the error.
func (l *Loader) Apply(ctx context.Context, requests []Request, options ApplyOptions) (changes []Change, err error) {
	open := l.write
	if options.DryRun {
		if open, err = l.read, enforce.NeedAdmin(); err != nil {
			return nil, err
		}
	}
	err = open(ctx, func(s *enforce.Session) error {
		changes, err = apply(s, requests, options)
		return err
	})
	return changes, err
}

func apply(s *enforce.Session, requests []Request, options ApplyOptions) ([]Change, error) {
	isNewText, err := isNewText(s, options)
	if err != nil {
		return nil, err
	}
	sweeps := !options.DryRun && !options.SkipSweep
	if sweeps {
		if err := s.RecoverUnfinished(); err != nil {
			return nil, err
		}
	}
	steps, idle := plan(s, requests, options)
	if i := slices.IndexFunc(steps, func(s *step) bool { return s.err != nil }); i >= 0 && !options.KeepGoing {
		return nil, steps[i].err
	}
	unwanted, err := obsolete(s, steps, options.Prune)
	if leaders := bereft(s, steps, unwanted); err == nil && leaders != nil {
		// If one cannot be found as it is named, it is left with a warning, as by a clear.
		if again, againIdle := plan(s, slices.Concat(requests, leaders), options); failures(again) == failures(steps) {
			steps, idle = again, againIdle
			unwanted, err = obsolete(s, steps, options.Prune)
		}
	}
	if err == nil && isNewText {
		err = s.Store.SaveAppliedText(options.File.Path, options.File.Text)
	}
	if err == nil && !options.DryRun {
		err = take(s, steps, options.KeepGoing)
	}
	if err != nil {
		return nil, err
	}
	notes := newTableNotes(s.Store)
	for _, step := range steps {
		if c := step.change; c != nil && step.err == nil && !options.DryRun {
			c.Warnings = slices.Concat(c.Warnings, notes.of(step.id, c.Next.Limit), groupWarnings(s.Store, c))
		}
	}
	changes, err := report(steps, options.KeepGoing)
	if err != nil {
		return changes, err
	}
	removed, err := remove(s, withIdle(unwanted, idle), options.DryRun)
	if err == nil && sweeps {
		err = s.Sweep()
	}
	return append(changes, removed...), err
}

// AppliedText returns the text with which a config file was last applied while a service kept to it, or else nil.
func (l *Loader) AppliedText(path string) ([]byte, error) { return l.store.AppliedText(path) }

// isNewText reports whether the options bring a version of a config file that must be noted for its service.
func isNewText(s *enforce.Session, options ApplyOptions) (bool, error) {
	if options.File == nil || options.DryRun || !s.Store.IsHeld(Source{Origin: FromFile, File: options.File.Path}.Presence()) {
		return false, nil
	}
	applied, err := s.Store.AppliedText(options.File.Path)
	if options.KeepEdits && err == nil && applied != nil && !bytes.Equal(applied, options.File.Text) {
		return false, ErrFileChanged
	}
	return !bytes.Equal(applied, options.File.Text), nil // a note that cannot be read is replaced
}

// step is what becomes of one limit: a change, or the reason that it stays as it is.
type step struct {
	target    policy.Target
	direction policy.Direction
	id        record.ID
	change    *enforce.Change
	err       error
}

func failures(steps []*step) (count int) {
	for _, step := range steps {
		if step.err != nil {
			count++
		}
	}
	return count
}

// take makes the steps' changes, and notes in each step whether it failed.
func take(s *enforce.Session, steps []*step, keepGoing bool) error {
	steps = slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return s.change == nil })
	changes := make([]*enforce.Change, len(steps))
	for i, step := range steps {
		changes[i] = step.change
	}
	outcomes, err := s.Apply(changes, keepGoing)
	for i, outcome := range outcomes {
		steps[i].err = outcome
	}
	return err
}

// report describes the steps. Unless keepGoing, it leaves out those that failed, and returns the first failure.
func report(steps []*step, keepGoing bool) (changes []Change, err error) {
	for _, step := range steps {
		if step.err != nil && step.change != nil {
			step.err = fmt.Errorf("%s: %w", step.target, step.err)
		}
		switch {
		case step.err == nil:
			changes = append(changes, describe(step.change))
		case keepGoing:
			changes = append(changes, Change{Target: step.target, Direction: step.direction, Action: Unchanged, Err: step.err})
		case !errors.Is(step.err, enforce.ErrSkipped):
			err = cmp.Or(err, step.err)
		}
	}
	return changes, err
}

func describe(c *enforce.Change) Change {
	change := Change{
		Target: c.Target, Direction: c.Direction, Action: c.Action, After: &c.Next.Limit,
		Resolved: c.Resolved, Pending: c.Next.IsPending(), Warnings: c.Warnings, Until: c.Next.Until(),
		IsAsDefault: c.Target.Kind == policy.Interface && isAsDefault(c.Next.Asked()),
	}
	if c.Load != nil {
		change.Subscribers = c.Load.Difference
	}
	if c.Sites != nil && !c.Next.IsPending() {
		change.Sites = c.Sites.Difference
	}
	if c.Previous != nil {
		change.Before = &c.Previous.Limit
	}
	if c.Next.Undo == nil && (c.Next.Source.Origin == FromSet || c.Next.Edited || c.Previous != nil && c.Previous.Limit.Equal(c.Next.Limit)) {
		change.WasUntil = c.Previous.Until()
	}
	return change
}

// obsolete lists the records that came from the pruned source and are no longer asked for. It
// spares those that a request which failed may have meant.
func obsolete(s *enforce.Session, steps []*step, prune *Source) ([]record.Record, error) {
	if prune == nil {
		return nil, nil
	}
	wanted, failed := map[record.ID]bool{}, []*step{}
	for _, step := range steps {
		if wanted[step.id] = true; step.err != nil {
			failed = append(failed, step)
		} else {
			wanted[step.change.Replaces] = true
		}
	}
	records, err := s.Store.All()
	return slices.DeleteFunc(records, func(rec record.Record) bool {
		rev := rec.Latest()
		return wanted[rec.ID] || rev == nil || !isFrom(rev, *prune) ||
			slices.ContainsFunc(failed, func(s *step) bool { return s.mayMean(rec) })
	}), err
}

func isFrom(rev *record.Revision, source Source) bool {
	return rev.Source.Origin == source.Origin && rev.Source.File == source.File
}

func (s *step) mayMean(rec record.Record) bool {
	isByID := s.target.Kind == policy.Container && strings.HasPrefix(rec.Latest().Sandbox.ID, s.target.Owner)
	return (s.direction == rec.Direction || rec.Latest().Follows) && (target.Covers(s.target, rec.Target) || isByID)
}
