package loader

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/policy"
)

// What limits follow on the machine: its clock, and its default routes.

// LocalTime is now, in the zone by which schedules go. It reads the limits' records.
func (l *Loader) LocalTime() time.Time {
	followed, _ := l.Followed() // a record that cannot be read has no schedule to show
	return time.Now().In(part.Zone(l.store, followed.clockDir))
}

// ClockID changes when limits with a schedule need setting again, as it does with the time zone.
func (l *Loader) ClockID(followed Followed) string {
	return part.LocalClock(l.store, followed.clockDir).ID()
}

// Followed says what a service must watch for the limits that there are.
type Followed struct {
	Clock bool
	// Routes is for a limit that was set on default, and FileRoutes for one that a file has put there.
	Routes, FileRoutes bool
	// Holders is for temporary limits, whose processes may be killed.
	Holders bool

	clockDir string
}

// Followed reads the limits' records, and not the kernel.
func (l *Loader) Followed() (followed Followed, err error) {
	records, err := l.store.Everything()
	for _, rec := range records {
		if rev := rec.Latest(); rec.ID.Holder() != "" {
			followed.Holders = true
		} else if rev != nil {
			_, isOnDefault := askedOfDefault(rec.Target, rev.Asked())
			followed.Clock, followed.clockDir = followed.Clock || rev.Clock != "", cmp.Or(followed.clockDir, rev.ClockDir)
			followed.Routes = followed.Routes || isOnDefault && rev.Source.Origin == FromSet
			followed.FileRoutes = followed.FileRoutes || isOnDefault && rev.Source.Origin == FromFile
		}
	}
	return followed, err
}

var defaultTarget = policy.Target{Interface: policy.Default}

// askedOfDefault returns the limit that stays for the target default, if that has named this one.
func askedOfDefault(target policy.Target, asked *record.Wanted) (_ policy.Limit, hasNamed bool) {
	stays := cmp.Or(asked.Stays(), new(record.Wanted))
	return patternLimit(stays, policy.Default), target.Kind == policy.Interface && patternIndex(stays.Patterns, policy.Default) >= 0
}

// FollowsDefault reports whether the limit was set on default, and so moves with the route.
func (s *Status) FollowsDefault() bool {
	if s.IsUnreadable || s.report == nil {
		return false
	}
	_, hasNamed := askedOfDefault(s.Target, s.report.Revision.Asked())
	return hasNamed && s.Source.Origin == FromSet
}

// FollowDefault moves the limits that were set on default to the interfaces that now have the default
// routes, which it is told. An interface keeps a limit of its own. With no route, a limit stays where it is.
func (l *Loader) FollowDefault(ctx context.Context, routed []string) ([]Change, error) {
	limits, err := l.Status(ctx)
	if err != nil {
		return nil, err
	}
	var requests []Request
	var left []Status
	for _, limit := range slices.DeleteFunc(limits, func(s Status) bool { return !s.FollowsDefault() }) {
		asked, _ := askedOfDefault(limit.Target, limit.report.Revision.Asked())
		if len(routed) == 0 && !limit.IsGone() {
			continue
		}
		requests = append(requests, Request{Target: defaultTarget, Direction: limit.Direction, Optional: len(routed) == 0, Edit: unlessLimited(asked)})
		switch {
		case limit.Target == defaultTarget || slices.Contains(routed, limit.Target.Interface) && !limit.IsGone():
		case limit.IsGone() || limit.Stays().Limit.Equal(asked):
			left = append(left, limit)
		default:
			requests = append(requests, Request{Target: limit.Target, Direction: limit.Direction, Edit: unlessLimited(policy.Limit{}), leavesDefault: true})
		}
	}
	// The new interfaces come first, and if one refuses, the old ones keep what was asked for.
	changes, err := l.Apply(ctx, requests, ApplyOptions{KeepEdits: true, SkipSweep: true})
	if err != nil || left == nil {
		return changes, err
	}
	cleared, err := l.Clear(ctx, left...)
	return append(changes, cleared...), err
}

func unlessLimited(limit policy.Limit) func(*policy.Limit) error {
	return func(own *policy.Limit) error {
		if own.Equal(policy.Limit{}) {
			*own = limit.Clone()
		}
		return nil
	}
}
