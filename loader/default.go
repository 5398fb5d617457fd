package loader

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/policy"
)

// What is asked of the target default is a pattern in the limits of the interfaces that have the routes.
// This file moves that pattern, with its trial, as the routes move.

var defaultTarget = policy.Target{Interface: policy.Default}

// FollowsDefault reports whether default names the limit's interface. What default asks for moves with the route.
func (s *Status) FollowsDefault() bool {
	return !s.IsUnreadable && s.report != nil && s.Target.Kind == policy.Interface && hasDefault(s.asked())
}

// IsAsDefault reports whether the limit is default's, and not one that the interface has in its place.
func (s *Status) IsAsDefault() bool { return s.FollowsDefault() && isAsDefault(s.asked()) }

func (s *Status) asked() *record.Wanted { return s.report.Revision.Asked() }

// hasDefault reports whether default names a limit, now or after a trial.
func hasDefault(wanted *record.Wanted) bool {
	for stage := range wanted.Stages() {
		if patternIndex(stage.Patterns, policy.Default) >= 0 {
			return true
		}
	}
	return false
}

func isAsDefault(stage *record.Wanted) bool { return isAsAskedBy(stage, policy.Default) }

// partingWarnings are for a change by which an interface's limit stops being default's for good.
func partingWarnings(before, after *record.Wanted) []string {
	if !isAsDefault(before) && !isAsDefault(before.Stays()) || after.Undo != nil || isAsDefault(after) {
		return nil
	}
	return []string{"it now has a limit of its own, which starts as a copy of default's and does not follow the route; " +
		"to change the one that does, name `default`"}
}

// weightOf says whose word on default counts: a change by hand beats a file.
func weightOf(wanted *record.Wanted) int {
	switch {
	case !hasDefault(wanted):
		return 0
	case wanted.Source.Origin == FromSet || wanted.Edited || !wanted.TrialEnds().IsZero():
		return 2
	default:
		return 1
	}
}

// FollowDefault moves the limits on default to the interfaces that now have the default routes, which
// it is told. An interface keeps a limit of its own. With no route, a limit stays where it is.
func (l *Loader) FollowDefault(ctx context.Context, routed []string) ([]Change, error) {
	limits, err := l.Status(ctx)
	if err != nil {
		return nil, err
	}
	limits = slices.DeleteFunc(limits, func(s Status) bool { return !s.FollowsDefault() || len(routed) == 0 && !s.IsGone() })
	// Of the requests for one pattern, the first holds.
	slices.SortStableFunc(limits, func(a, b Status) int { return cmp.Compare(weightOf(b.asked()), weightOf(a.asked())) })
	var requests []Request
	var gone []Status
	for _, limit := range limits {
		arrival := restaging(defaultTarget, limit.Direction, func(own *record.Wanted) *record.Wanted {
			if weightOf(own) >= weightOf(limit.asked()) {
				return own
			}
			return withDefaultOf(own, limit.asked())
		})
		arrival.Optional = len(routed) == 0
		switch requests = append(requests, arrival); {
		case limit.Target == defaultTarget:
		case limit.IsGone():
			gone = append(gone, limit)
		case !slices.Contains(routed, limit.Target.Interface):
			requests = append(requests, restaging(limit.Target, limit.Direction, func(own *record.Wanted) *record.Wanted { return withDefaultOf(own, nil) }))
		}
	}
	// The new interfaces come first, and if one refuses, the old ones keep what was asked for.
	changes, err := l.Apply(ctx, requests, ApplyOptions{KeepEdits: true, SkipSweep: true})
	if err != nil || gone == nil {
		return changes, err
	}
	cleared, err := l.Clear(ctx, gone...)
	return append(changes, cleared...), err
}

func restaging(target policy.Target, direction policy.Direction, restage func(*record.Wanted) *record.Wanted) Request {
	return Request{Target: target, Direction: direction, Edit: func(*policy.Limit) error { return nil }, restage: restage}
}

// withDefaultOf gives an interface's limit what another's has for default, now and after each trial of either.
// Nil is no limit.
func withDefaultOf(own, other *record.Wanted) (wanted *record.Wanted) {
	var end time.Time
	for _, start := range slices.Backward(stageStarts(own, other)) {
		// A stage that changes nothing is left out. One with no limit can only be the last.
		if stage := stageWithDefaultOf(own.At(start), other.At(start)); stage != nil && !isSameStage(stage, wanted) {
			if !end.IsZero() {
				stage.Undo = &record.Undo{At: end, To: wanted}
			}
			wanted = stage
		}
		end = start
	}
	return wanted
}

func isSameStage(stage, next *record.Wanted) bool {
	if next == nil {
		return false
	}
	bare := *next
	bare.Undo = nil
	return stage.Equal(&bare)
}

// stageWithDefaultOf is withDefaultOf for one stage. Unless the limit is the interface's own, the strongest pattern gives it.
func stageWithDefaultOf(own, other *record.Wanted) *record.Wanted {
	stage, other := *cmp.Or(own, new(record.Wanted)), cmp.Or(other, new(record.Wanted))
	isOwn := own != nil && (own.Source.Origin == FromFile && !own.Source.Pattern ||
		!slices.ContainsFunc(own.Patterns, func(p record.Pattern) bool { return p.Limit.Equal(own.Limit) }))
	stage.Undo, stage.Patterns = nil, slices.DeleteFunc(slices.Clone(stage.Patterns), func(p record.Pattern) bool { return p.Interface == policy.Default })
	if i := patternIndex(other.Patterns, policy.Default); i >= 0 {
		stage.Patterns, stage.Follows = append(stage.Patterns, other.Patterns[i]), false
	}
	if isOwn {
		return &stage
	} else if len(stage.Patterns) == 0 {
		return nil
	}
	first := strongest(stage.Patterns)
	if stage.Limit = first.Limit.Clone(); first.Interface == policy.Default {
		stage.Source, stage.Edited = other.Source, other.Edited
		stage.Source.Pattern = other.Source.Origin == FromFile
		stage.Optional = stage.Source.Pattern
	}
	return &stage
}
