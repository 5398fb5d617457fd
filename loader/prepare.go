package loader

import (
	"fmt"
	"slices"

	"github.com/nettb/nettb/internal/datapath"
	"github.com/nettb/nettb/internal/hook"
	"github.com/nettb/nettb/policy"
)

// step is a change that has been checked, and not yet made.
type step struct {
	Change
	record record
	at     location
	// previous is the revision in force, if any, and isSound says that the kernel holds all of it.
	previous, next *revision
	isSound        bool
	config         datapath.Config
	// replaces is the record that stood for this target while it was absent.
	replaces string
}

func (s *step) needsKernel() bool { return s.Action != Unchanged && !s.Pending }

func (s *session) prepare(w wish, keepEdits bool) (*step, error) {
	if w.at.absence != nil && !w.Optional && !w.Source.Pattern {
		return nil, w.at.absence
	}
	rec, err := s.load(w.at.id)
	if err != nil {
		return nil, err
	}
	if rec.damage != nil {
		return nil, fmt.Errorf("%s: %w; %s", w.at.target, rec.damage, clearAdvice)
	}
	previous := s.inForce(rec)
	base, replaces := previous, ""
	if w.at.absence == nil {
		replaces = s.pendingID(w.Target, w.Direction)
	}
	if base == nil && w.Source.Origin == FromSet {
		base = s.predecessor(w.at)
	}
	next, warnings, err := w.revise(base, keepEdits)
	if err != nil {
		return nil, err
	}
	step, err := s.plan(rec, w.at, previous, next)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", w.at.target, err)
	}
	step.replaces, step.Warnings = replaces, append(warnings, step.Warnings...)
	return step, nil
}

// predecessor finds the limit that an interface of this name had before it was recreated, or
// waited for, so that settings which are left out keep their value.
func (s *session) predecessor(at location) *revision {
	records, _ := s.loadAll()
	for _, rec := range records {
		if rec.Direction == at.direction && rec.Target == at.target && rec.Current != nil && !s.isForeign(rec, rec.Target) &&
			(rec.Current.Main == nil || s.isGone(rec, rec.Current)) {
			return rec.Current
		}
	}
	return nil
}

// revise works out the limit and its source, given the revision that it starts from, if any.
func (w wish) revise(base *revision, keepEdits bool) (next *revision, warnings []string, err error) {
	next = &revision{Source: w.Source, Optional: w.Optional || w.Source.Pattern}
	if base != nil {
		next.Limit = base.Limit.Clone()
		if w.yieldsTo(base, keepEdits) {
			next.Source, next.Edited, next.Optional = base.Source, base.Edited, base.Optional
			return next, nil, nil
		}
	}
	if err := w.Edit(&next.Limit); err != nil {
		return nil, nil, err
	}
	if err := next.Limit.Validate(w.Direction); err != nil {
		return nil, nil, err
	}
	if base == nil || base.Source.Origin == w.Source.Origin && w.Source.File != "-" {
		return next, nil, nil
	}
	isSame := next.Limit.Equal(base.Limit)
	switch {
	case w.Source.Origin == FromSet:
		next.Source, next.Edited, next.Optional = base.Source, base.Edited || !isSame, base.Optional
		warnings = []string{fmt.Sprintf("this limit comes from %s; the change holds until that is next applied", base.Source)}
	case w.Source.File == "-" && isSame:
		next.Source, next.Edited, next.Optional = base.Source, base.Edited, base.Optional
	}
	return next, warnings, nil
}

// yieldsTo reports whether the limit that is there beats the wish.
func (w wish) yieldsTo(base *revision, keepEdits bool) bool {
	held := base.Source
	switch {
	case w.Source.Origin == FromSet:
		return false
	case keepEdits && (base.Edited || held.Origin == FromSet):
		return true
	case w.Source.Origin == FromLabel:
		return held.Origin == FromFile
	default:
		return w.Source.Pattern && !held.Pattern && (held.Origin != FromFile || held.File != w.Source.File)
	}
}

// plan places the next revision at the location, and compares it with the previous one.
func (s *session) plan(rec record, at location, previous, next *revision) (*step, error) {
	err := at.checkCgroups(next.Limit)
	if err != nil {
		return nil, err
	}
	if next.placement, err = s.place(at, previous); err != nil {
		return nil, err
	}
	next.Serial = 1
	if latest := rec.latest(); latest != nil {
		next.Serial = latest.Serial + 1
	}
	if err := next.assignSlots(previous); err != nil {
		return nil, err
	}
	rec.Target, rec.Direction = at.target, at.direction
	step := &step{record: rec, at: at, previous: previous, next: next}
	if step.config, err = next.config(); err != nil {
		return nil, err
	}
	step.Change = Change{
		Target: at.target, Direction: at.direction, Action: Created, After: &next.Limit,
		Plan: step.config.Plan, Pending: len(at.posts) == 0, Warnings: next.warnings(step.config),
	}
	if previous == nil {
		return step, nil
	}
	next.LostPackets = previous.LostPackets
	found, err := s.examine(rec, previous)
	step.isSound = found.fault == "" && !rec.isUnsettled()
	step.Before, step.Action = &previous.Limit, step.action()
	step.Warnings = append(step.Warnings, found.caveats...)
	return step, err
}

func (s *step) action() Action {
	was, now := s.previous, s.next
	switch {
	case !was.Limit.Equal(now.Limit):
		return Updated
	case s.isSound && was.Site == now.Site && slices.Equal(was.Slots, now.Slots) &&
		samePoints(was.allPoints(), now.allPoints()):
		return Unchanged
	default:
		return Repaired
	}
}

func (r *revision) warnings(config datapath.Config) []string {
	warnings := slices.Concat(config.Plan.Warnings(), r.Limit.Hidden(), r.caveats(config))
	if r.Limit.Observe {
		warnings = append(warnings, "observe is on: traffic is counted, and nothing is limited")
	}
	for i, rule := range r.Limit.Rules {
		if rule.Cgroup != "" && r.Slots[i].CgroupID == 0 {
			warnings = append(warnings, "rule "+rule.Name+": "+missingCgroup(rule))
		}
		if !rule.Mark.IsZero() && slices.ContainsFunc(r.Points, func(p hook.Point) bool { return p.Side == policy.Ingress }) {
			warnings = append(warnings, "rule "+rule.Name+": arriving packets have not met the firewall yet, so they lack its marks")
		}
	}
	return warnings
}

// caveats say what a sandbox's limit does not guarantee.
func (r *revision) caveats(config datapath.Config) []string {
	if len(r.Points) == 0 || len(r.Inside) == 0 || r.Limit.Observe || !limitsAnything(config.Plan) {
		return nil
	}
	inside := 0
	for _, point := range r.Points {
		if point.Namespace.Cookie == r.Inside[0].Namespace.Cookie {
			inside++
		}
	}
	const escape = "with NET_ADMIN or NET_RAW it can get around this limit"
	switch {
	case inside > len(r.GuardPoints):
		return []string{"an interface has no host-side veth to guard, so " + escape}
	case inside > 0 && !config.Plan.Shared.IsOn():
		return []string{"only a rate for the whole target is guarded from outside, so " + escape}
	case inside > 0 && slices.ContainsFunc(config.Plan.Rules, func(rule policy.PlannedRule) bool {
		return rule.Exempt && !isDecidedByHeaders(rule)
	}):
		return []string{"the guard outside cannot see a mark or a cgroup, so it holds traffic exempted by one to the rate"}
	default:
		return nil
	}
}
