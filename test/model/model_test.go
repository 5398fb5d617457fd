// Package model plays random sequences of real commands, and compares nettb and the kernel with a
// small model of what the user has asked for.
package model

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/nettb/nettb/policy"
)

// hours is how far the model looks ahead. Trials last for whole hours, and fewer than this.
const hours = 4

var (
	interfaces = []string{"e0", "e1"}
	directions = []policy.Direction{policy.Egress, policy.Ingress}
)

// place is one direction of an interface.
type place struct {
	name      string
	direction policy.Direction
}

func (p place) String() string { return p.name + " " + p.direction.String() }

func (p place) opposite() place {
	return place{p.name, directions[1-slices.Index(directions, p.direction)]}
}

func placesOf(target string, directions ...policy.Direction) (all []place) {
	for _, name := range interfaces {
		for _, direction := range directions {
			if isNamed, _ := path.Match(target, name); isNamed {
				all = append(all, place{name, direction})
			}
		}
	}
	return all
}

var everywhere = placesOf("*", directions...)

// asked is a limit. It is never changed once it is in a model.
type asked struct {
	policy.Limit
	// fromFile is set if it came from the config file, even if it was edited since.
	fromFile bool
	// follows is set if it is there only for the other direction's quota-both.
	follows bool
	typed   typedFor
}

// typedFor says for what a limit was set by hand. One that was set for its interface and for the pattern, or that
// something else has changed, may or may not be what the pattern asks for.
type typedFor int

const (
	forInterface typedFor = iota
	forPattern
	forEither
)

func (t typedFor) changed() typedFor {
	if t == forPattern {
		return forEither
	}
	return t
}

func (a *asked) limit() policy.Limit { return cmp.Or(a, new(asked)).Limit }

// timeline holds a place's limit for each coming hour. The last stays, and nil is no limit.
type timeline [hours]*asked

// entry is one of the config file.
type entry struct {
	target    string
	direction policy.Direction
	settings  []setting
}

// model is what the user has asked for.
type model struct {
	queueing policy.Queueing
	limits   map[place]timeline
	// groups has the limits of the one group.
	groups map[policy.Direction]policy.Limit
	// trialEnds has the hours that are left of each place's own trial.
	trialEnds map[place]int
	// saved is the config file as it is on disk, and served the version that a running service keeps to.
	saved, served []entry
	isServing     bool
	// files are the subscribers' files as they are on disk, and plans what is in force of each.
	files map[string]plan
	plans map[string]standing
	tried map[string][]planTrial
	// justTried is the file whose plan the command under way has put on trial.
	justTried string
	// renamed are the interfaces whose limits may have been set under another name, by which they go once the interface is gone.
	renamed []string
}

func newModel(queueing policy.Queueing) *model {
	return &model{
		queueing: queueing, limits: map[place]timeline{}, trialEnds: map[place]int{}, groups: map[policy.Direction]policy.Limit{},
		files: map[string]plan{"a.csv": {rate: tight, site: "north", quota: 1e9}, "b.csv": {rate: open, site: "north east", quota: 2e9}},
		plans: map[string]standing{}, tried: map[string][]planTrial{},
	}
}

// attempt makes a change, unless nettb must refuse it.
func (m *model) attempt(change func(*model) error) error {
	next := *m
	next.limits, next.trialEnds, next.plans, next.tried = maps.Clone(m.limits), maps.Clone(m.trialEnds), maps.Clone(m.plans), maps.Clone(m.tried)
	err := change(&next)
	// The trials of a file's plan end with its last limit.
	next.endTrials(func(file string, _ *planTrial) bool { return !next.isInUse(file) })
	next.justTried = ""
	if err == nil {
		*m = next
	}
	return err
}

func (m *model) now(at place) *asked   { return m.limits[at][0] }
func (m *model) stays(at place) *asked { return m.limits[at][hours-1] }

func (m *model) check(limit policy.Limit, direction policy.Direction) error {
	_, err := limit.Resolve(m.queueing)
	return cmp.Or(limit.Validate(direction), err)
}

// put gives a place a limit for some hours, or with 0 for good. It returns what the place had before.
func (m *model) put(at place, limit *asked, span int) timeline {
	before, after := m.limits[at], timeline{}
	for hour := range after {
		if after[hour] = limit; span > 0 && hour >= span {
			after[hour] = before[hours-1]
		}
	}
	m.limits[at], m.trialEnds[at] = after, span
	return before
}

// couple keeps the other direction's quotas for both in step with a place's, hour by hour.
func (m *model) couple(at place, before timeline) error {
	other := m.limits[at.opposite()]
	for hour, own := range slices.Backward(other[:]) {
		was, is := before[hour].limit(), m.limits[at][hour].limit()
		if own == nil || own.follows {
			leader := cmp.Or(m.limits[at][hour], new(asked))
			own, was = &asked{Limit: policy.Follower(is), fromFile: leader.fromFile, follows: true, typed: leader.typed.changed()}, policy.Limit{}
		}
		next := *own
		next.Limit = own.Clone()
		if err := policy.FollowQuotas(&next.Limit, was, is); err != nil {
			return err
		} else if !next.Equal(own.Limit) {
			next.typed = own.typed.changed()
		}
		if other[hour] = &next; next.follows && !policy.HasQuotaBoth(next.Limit) && (hour == hours-1 || other[hour+1] == nil) {
			other[hour] = nil
		} else if err := m.check(next.Limit, at.opposite().direction); err != nil {
			return err
		}
	}
	m.limits[at.opposite()] = other
	return nil
}

// set is `nettb set`.
func (m *model) set(target string, direction policy.Direction, rule string, settings []setting, span int) error {
	for _, at := range placesOf(target, direction) {
		was := cmp.Or(m.now(at), new(asked))
		next := &asked{Limit: was.Clone(), fromFile: was.fromFile, typed: was.typed.changed()}
		if target != at.name {
			if next.typed = forEither; m.now(at) == nil || was.typed == forPattern && !m.changesLater(at) {
				next.typed = forPattern
			}
		}
		if err := cmp.Or(edit(&next.Limit, rule, settings), m.check(next.Limit, direction)); err != nil {
			return err
		}
		next.follows = was.follows && next.Equal(was.Limit) && span == 0 && !m.changesLater(at)
		rereads := slices.ContainsFunc(settings, func(s setting) bool { return s.key == "subscribers" })
		if err := m.usePlans(at, next.Subscribers.File, rereads, span); err != nil {
			return err
		}
		if err := m.couple(at, m.put(at, next, span)); err != nil {
			return err
		}
	}
	return nil
}

// changesLater reports whether a trial, its own or the other direction's, is due to change a place.
func (m *model) changesLater(at place) bool {
	return m.trialEnds[at] > 0 || slices.ContainsFunc(new(m.limits[at])[:], func(later *asked) bool {
		return later == nil || later.follows != m.now(at).follows || !later.Equal(m.now(at).Limit)
	})
}

// clearRule is `nettb clear --rule`, under which a trial goes on.
func (m *model) clearRule(at place, name string) error {
	before, was := m.limits[at], m.now(at)
	if !slices.ContainsFunc(was.limit().Rules, func(rule policy.Rule) bool { return rule.Name == name }) {
		return nil
	}
	next := &asked{Limit: was.Clone(), fromFile: was.fromFile, typed: was.typed.changed()}
	next.Rules = slices.DeleteFunc(next.Rules, func(rule policy.Rule) bool { return rule.Name == name })
	after := before
	for hour := range cmp.Or(m.trialEnds[at], hours) {
		after[hour] = next
	}
	m.limits[at] = after
	return cmp.Or(m.check(next.Limit, at.direction), m.couple(at, before))
}

// sharesQuota reports whether an interface's two limits are tied by a quota for both, now or later.
func (m *model) sharesQuota(name string) bool {
	return slices.ContainsFunc(new(m.limits[place{name, policy.Egress}])[:], func(a *asked) bool { return policy.HasQuotaBoth(a.limit()) })
}

func (m *model) clear(places ...place) {
	for _, at := range places {
		m.put(at, nil, 0)
		m.undoPlans(at)
	}
}

// entryFor finds the entry that names a place. An exact name beats a pattern.
func entryFor(entries []entry, at place) (found entry, isNamed bool) {
	for _, e := range entries {
		if slices.Contains(placesOf(e.target, e.direction), at) && (!isNamed || e.target == at.name) {
			found, isNamed = e, true
		}
	}
	return found, isNamed
}

// knowsWhatApplyReplaces is false if the saved file's pattern meets a limit that may be its own.
func (m *model) knowsWhatApplyReplaces() bool {
	return !slices.ContainsFunc(everywhere, func(at place) bool {
		e, isNamed := entryFor(m.saved, at)
		return isNamed && e.target != at.name && m.now(at) != nil && !m.now(at).fromFile && m.now(at).typed == forEither
	})
}

// apply is `nettb apply`. A pattern leaves a limit alone that was set by hand, unless for that pattern.
func (m *model) apply(entries []entry, prunes bool) error {
	if err := checkEntries(entries); err != nil {
		return err
	}
	before, isAsked := maps.Clone(m.limits), map[place]bool{}
	for _, at := range everywhere {
		e, isNamed := entryFor(entries, at)
		switch was := m.now(at); {
		case isNamed && e.target != at.name && was != nil && !was.fromFile && was.typed != forPattern:
			isAsked[at] = true
		case isNamed:
			isAsked[at] = true
			if err := m.enter(at, e); err != nil {
				return err
			}
		case prunes && was != nil && was.fromFile:
			m.clear(at)
		}
	}
	for _, at := range everywhere {
		if hasLostOther := before[at.opposite()][0] != nil && m.now(at.opposite()) == nil; hasLostOther && policy.HasQuotaBoth(m.now(at).limit()) {
			isAsked[at] = true
		}
		was := before[at]
		if isAsked[at.opposite()] {
			was = timeline{} // the file states both limits whole
		}
		if isAsked[at] {
			if err := m.couple(at, was); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkEntries refuses a target's two entries whose quotas disagree. A pattern's must agree even where
// exact names beat them, as another interface may come.
func checkEntries(entries []entry) error {
	for _, e := range entries {
		for _, opposite := range entries {
			if opposite.target != e.target || opposite.direction == e.direction {
				continue
			}
			var own, other policy.Limit
			if err := cmp.Or(edit(&own, "", e.settings), edit(&other, "", opposite.settings)); err != nil {
				return err
			}
			if err := policy.FollowQuotas(&other, policy.Limit{}, own); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *model) enter(at place, e entry) error {
	next := &asked{fromFile: true}
	err := cmp.Or(edit(&next.Limit, "", e.settings), m.check(next.Limit, at.direction), m.usePlans(at, next.Subscribers.File, true, 0))
	m.put(at, next, 0)
	return err
}

// settle lets a running service put back what is missing of its file.
func (m *model) settle() {
	var restored []place
	for _, at := range everywhere {
		if e, isNamed := entryFor(m.served, at); m.isServing && isNamed && m.now(at) == nil {
			next := &asked{fromFile: true}
			_ = edit(&next.Limit, "", e.settings) // it was served before
			if file := next.Subscribers.File; !m.isInUse(file) {
				_ = m.usePlans(at, file, true, 0) // with a bad row, the last good plan holds
			}
			m.put(at, next, 0)
			restored = append(restored, at)
		}
	}
	for _, at := range restored {
		_ = m.couple(at, timeline{}) // the two were served together
	}
}

// wait lets an hour pass.
func (m *model) wait() {
	m.endTrials(func(_ string, trial *planTrial) bool {
		isDue := trial.hours == 1
		trial.hours = max(trial.hours-1, 0)
		return isDue
	})
	for _, at := range everywhere {
		limits := m.limits[at]
		copy(limits[:], limits[1:])
		if m.limits[at] = limits; m.trialEnds[at] == 1 {
			m.undoPlans(at)
		}
		m.trialEnds[at] = max(m.trialEnds[at]-1, 0)
	}
}

func (m *model) reboot() {
	m.clear(everywhere...)
	m.isServing, m.renamed, m.groups = false, nil, map[policy.Direction]policy.Limit{}
}

// setting is a flag or a key, with its value.
type setting struct{ key, value string }

// edit gives a rule, if one is named, the settings that a rule can have, and the limit the others.
func edit(limit *policy.Limit, name string, settings []setting) error {
	i := slices.IndexFunc(limit.Rules, func(rule policy.Rule) bool { return rule.Name == name })
	if i < 0 && name != "" {
		i, limit.Rules = len(limit.Rules), append(limit.Rules, policy.Rule{Name: name})
	}
	for _, s := range settings {
		set := limit.Set
		if name != "" && slices.Contains(policy.RuleKeys(), s.key) {
			set = limit.Rules[i].Set
		}
		if err := set(s.key, s.value); err != nil {
			return err
		}
	}
	return nil
}
