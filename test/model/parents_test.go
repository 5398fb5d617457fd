package model

import (
	"fmt"
	"maps"
	"slices"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const groupName = "group:g"

// sitesFile has one site whose own rate is open, below one that is tight.
const sitesFile = "name,parent,down,up\nnorth,tower," + open + "," + open + "\ntower,," + tight + "," + tight + "\nnorth east,,none," + open

// chainOf returns the rule that a probe matches, and the parents of that.
func chainOf(limit policy.Limit, matches func(policy.Match) bool) (chain []policy.Rule) {
	upFrom := func(rule policy.Rule) (above []policy.Rule) {
		for above = append(above, rule); rule.Parent != ""; above = append(above, rule) {
			rule = limit.Rules[slices.IndexFunc(limit.Rules, func(r policy.Rule) bool { return r.Name == rule.Parent })]
		}
		return above
	}
	// With two rules, trying a child before its parent is letting the child win.
	for _, rule := range limit.Rules {
		if !rule.IsZero() && matches(rule.Match) && (chain == nil || rule.Parent == chain[0].Name) {
			chain = upFrom(rule)
		}
	}
	return chain
}

func (d dice) setGroup() action {
	direction := pick(d, directions...)
	args := []string{groupName, "--" + direction.String()}
	if d.IntN(5) == 0 {
		return d.command(func(m *model) error { m.changeGroup(direction, nil); return nil }, append([]string{"clear"}, args...)...)
	}
	settings := []setting{{"rate", pick(d, tight, open, "none")}, pick(d, setting{"quota", "1GB/month"}, setting{"quota", "none"}, setting{"history", "true"})}
	for _, s := range settings {
		args = append(args, "--"+s.key+"="+s.value)
	}
	return d.command(func(m *model) error {
		limit := m.groups[direction]
		err := edit(&limit, "", settings)
		m.changeGroup(direction, &limit)
		return err
	}, append([]string{"set"}, args...)...)
}

func (m *model) changeGroup(direction policy.Direction, to *policy.Limit) {
	if m.groups = maps.Clone(m.groups); to == nil {
		delete(m.groups, direction)
	} else {
		m.groups[direction] = *to
	}
}

func (d dice) enterGroupUsage() action {
	at, used := place{groupName, pick(d, directions...)}, pick[uint64](d, 0, 5e9)
	args := []string{"usage", at.name, "--" + at.direction.String(), "--set", fmt.Sprint(used, "B")}
	return action{
		text:   fmt.Sprintf("nettb %q", args),
		skips:  func(m *model) bool { return m.groups[at.direction].Quota.IsZero() },
		change: func(*model) error { return nil },
		play: func(w *world) error {
			w.enterReading(countOf(at, "", w.groups[at.direction].Quota), used)
			return w.do(args...)
		},
	}
}

func isGroup(limit loader.Status) bool { return limit.Target.Kind == policy.Group }

// compareGroups holds what is found of the group's limits against the model.
func (w *world) compareGroups(found map[place]*policy.Limit) error {
	for _, direction := range directions {
		var want *asked
		if limit, isSet := w.groups[direction]; isSet {
			want = &asked{Limit: limit}
		}
		if err := differs(found[place{groupName, direction}], want); err != nil {
			return fmt.Errorf("%s %s has %w", groupName, direction, err)
		}
	}
	return nil
}
