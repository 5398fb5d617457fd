package policy

import (
	"fmt"
	"strings"
)

// Whether rules together hide another is as hard as satisfiability, so the search has a number of
// steps to spend: some at the start, and more with each rule. Only a puzzle needs them all.
const firstSteps, stepsPerRule = 1 << 20, 1 << 11

// Hidden returns a warning for each rule that can never match because earlier rules, one alone or
// several together, take all of its packets. It never warns of a rule that can match.
func (l Limit) Hidden() (warnings []string) {
	if len(l.Rules) > MaxRules {
		return nil
	}
	order, nesting := l.MatchOrder(), l.Nesting()
	tried := make([]Rule, len(order))
	for i, rule := range order {
		tried[i] = l.Rules[rule]
	}
	if len(tried) < 2 {
		return nil
	}
	kinds, search := packetKinds(tried), coverSearch{steps: firstSteps}
	var earlier ruleSet
	for i, rule := range tried {
		search.steps += stepsPerRule
		var names []string
		takers := search.takersOf(i, earlier, kinds)
		for j := range i {
			if takers.has(j) {
				names = append(names, Quote(tried[j].Name))
			}
		}
		if len(names) > 0 && !nesting.HasChildren(order[i]) {
			warnings = append(warnings, fmt.Sprintf("rule %s never matches: %s, or remove it", Quote(rule.Name), blame(names)))
		}
		earlier.put(i, true)
	}
	return warnings
}

func blame(names []string) string {
	const mostNamed = 4
	if len(names) == 1 {
		return fmt.Sprintf("the earlier rule %s takes all its traffic; put it before %[1]s", names[0])
	}
	if len(names) > mostNamed {
		names = append(names[:mostNamed-1], fmt.Sprint(len(names)-mostNamed+1, " more"))
	}
	last := len(names) - 1
	return fmt.Sprintf("the earlier rules %s and %s together take all its traffic; put it before them", strings.Join(names[:last], ", "), names[last])
}

// A reach is the values of one axis that a rule accepts.
type reach struct {
	values []*ruleSet
	// covering holds the rules that accept all of these values, and all of those of the later axes.
	covering ruleSet
}

// coverSearch looks for a packet that a rule accepts and no earlier rule does, by choosing a value
// on one axis after another.
type coverSearch struct {
	steps  int
	takers ruleSet
	// covered holds the branches of the search that had no such packet.
	covered map[branch]bool
}

type branch struct {
	axesLeft int
	rivals   ruleSet
}

// takersOf returns earlier rules that take all the packets of a rule, or none if it keeps some.
func (s *coverSearch) takersOf(rule int, earlier ruleSet, kinds [][]axis) (takers ruleSet) {
	alone := earlier
	s.takers = ruleSet{}
	for _, axes := range kinds {
		reaches, rivals := reachesOf(rule, earlier, axes)
		if reaches == nil {
			continue
		}
		alone.intersect(&reaches[0].covering)
		s.covered = map[branch]bool{}
		if !s.covers(rivals, reaches) {
			return takers
		}
	}
	if first, isThere := alone.first(); isThere && s.takers != takers {
		takers.put(first, true)
		return takers
	}
	return s.takers
}

// reachesOf also returns the earlier rules that have packets in common with the rule. There are no
// reaches if it accepts no packet of this kind.
func reachesOf(rule int, earlier ruleSet, axes []axis) (reaches []reach, rivals ruleSet) {
	reaches, rivals = make([]reach, len(axes)), earlier
	for i, sets := range axes {
		var meeting ruleSet
		r := &reaches[i]
		r.covering = earlier
		for j := range sets {
			if set := &sets[j]; set.has(rule) {
				r.values = append(r.values, set)
				r.covering.intersect(set)
				meeting.unite(set)
			}
		}
		if r.values == nil {
			return nil, ruleSet{}
		}
		rivals.intersect(&meeting)
	}
	for i := len(reaches) - 1; i > 0; i-- {
		reaches[i-1].covering.intersect(&reaches[i].covering)
	}
	return reaches, rivals
}

// covers reports whether each packet within the reaches is accepted by one of the rivals, which all
// accept the values chosen so far. Once the steps are spent it says no.
func (s *coverSearch) covers(rivals ruleSet, reaches []reach) bool {
	whole := rivals
	if len(reaches) > 0 {
		whole.intersect(&reaches[0].covering)
	}
	if taker, isThere := whole.first(); isThere {
		s.takers.put(taker, true)
		return true
	}
	here := branch{len(reaches), rivals}
	if rivals == (ruleSet{}) || s.covered[here] {
		return s.covered[here]
	}
	for _, value := range reaches[0].values {
		if s.steps == 0 {
			return false
		}
		s.steps--
		left := rivals
		if left.intersect(value); !s.covers(left, reaches[1:]) {
			return false
		}
	}
	s.covered[here] = true
	return true
}
