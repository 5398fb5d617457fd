package policy

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// MaxLevels is how deep rules may nest, and how deep sites may.
const MaxLevels = 6

// Top stands for the target where a rule's index would be.
const Top = -1

// A Nesting has the index of each rule's parent, or Top.
type Nesting []int

// Nesting takes a parent that does not exist for the target.
func (l Limit) Nesting() Nesting {
	return nestingOf(l.Rules, func(r *Rule) (string, string) { return r.Name, r.Parent })
}

// Nesting is that of the limit.
func (p Resolved) Nesting() Nesting {
	return nestingOf(p.Rules, func(r *ResolvedRule) (string, string) { return r.Name, r.Parent })
}

func nestingOf[R Rule | ResolvedRule](rules []R, names func(*R) (own, parent string)) Nesting {
	nesting, after := make(Nesting, len(rules)), make(map[string]int, len(rules))
	for i := range rules {
		own, _ := names(&rules[i])
		after[own] = i + 1
	}
	for i := range rules {
		_, parent := names(&rules[i])
		if nesting[i] = after[parent] - 1; parent == "" {
			nesting[i] = Top
		}
	}
	return nesting
}

// Above yields a rule's parent, and the parents of that. In a cycle it stops after MaxLevels.
func (n Nesting) Above(rule int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for steps, above := 0, n[rule]; steps < MaxLevels && above != Top && yield(above); steps++ {
			above = n[above]
		}
	}
}

// Level is 1 for a rule with no parent.
func (n Nesting) Level(rule int) (level int) {
	for range n.Above(rule) {
		level++
	}
	return level + 1
}

// Children lists the rules that have a rule, or Top, for their parent.
func (n Nesting) Children(of int) (children []int) {
	for i, parent := range n {
		if parent == of {
			children = append(children, i)
		}
	}
	return children
}

// HasChildren reports whether a rule is a parent.
func (n Nesting) HasChildren(rule int) bool { return slices.Contains(n, rule) }

// ParentsFirst lists the rules level by level.
func (n Nesting) ParentsFirst() []int {
	order := make([]int, len(n))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(n.Level(a), n.Level(b)) })
	return order
}

// matchOrder lists the rules that have matchers in the order in which they are tried. That is the
// limit's, but a rule that comes after its parent moves to just before it.
func (n Nesting) matchOrder(matches func(rule int) bool) (order []int) {
	below, isListed := make([][]int, len(n)), make([]bool, len(n))
	for i := range n {
		for above := range n.Above(i) {
			below[above] = append(below[above], i)
		}
	}
	var list func(rule int)
	list = func(rule int) {
		if isListed[rule] || !matches(rule) {
			return
		}
		isListed[rule] = true
		for _, inner := range below[rule] {
			list(inner)
		}
		order = append(order, rule)
	}
	for rule := range n {
		list(rule)
	}
	return order
}

// MatchOrder lists the rules that have matchers, in the order in which they are tried.
func (l Limit) MatchOrder() []int {
	return l.Nesting().matchOrder(func(i int) bool { return !l.Rules[i].IsZero() })
}

// MatchOrder is that of the limit.
func (p Resolved) MatchOrder() []int {
	return p.Nesting().matchOrder(func(i int) bool { return !p.Rules[i].Match.IsZero() })
}

// IsUnreached reports whether no packet can meet a rule, as neither it nor a rule below it has a matcher.
func (l Limit) IsUnreached(rule int) bool {
	return l.Rules[rule].IsZero() && !slices.ContainsFunc(l.Nesting().Children(rule), func(child int) bool { return !l.IsUnreached(child) })
}

// above returns what a rule takes from its parents and the target, the nearest first: the rate that
// it is a part of, and the settings that hold unless it has its own.
func (l Limit) above(nesting Nesting, rule int) (above Buckets) {
	take := func(b Buckets) {
		above.Shared, above.Flow = cmp.Or(above.Shared, b.Shared), cmp.Or(above.Flow, b.Flow)
		above.Per, above.ShareBy = cmp.Or(above.Per, b.Per), cmp.Or(above.ShareBy, b.ShareBy)
	}
	for parent := range nesting.Above(rule) {
		take(l.Rules[parent].Buckets)
	}
	take(l.Buckets)
	return above
}

// checkParents validates the tree, which the other checks rest on.
func (l Limit) checkParents() *InvalidError {
	nesting := l.Nesting()
	for i, rule := range l.Rules {
		if rule.Parent == "" {
			continue
		}
		if err := l.checkParent(nesting, i); err != nil {
			err.Rule = cmp.Or(err.Rule, rule.Name)
			return err
		}
	}
	return nil
}

func (l Limit) checkParent(nesting Nesting, child int) *InvalidError {
	rule, path := l.Rules[child], []string{l.Rules[child].Name}
	if nesting[child] == Top {
		return invalid("parent", "%s is no rule of this limit: add that rule first, or set parent to none", Quote(rule.Parent))
	}
	for above := range nesting.Above(child) {
		isCycle := slices.Contains(path, l.Rules[above].Name)
		if path = append(path, l.Rules[above].Name); isCycle {
			return invalid("parent", "%s makes a cycle, %s: set the parent of one of them to none", rule.Parent, strings.Join(path, " in "))
		}
	}
	var err *InvalidError
	switch parent := l.Rules[nesting[child]]; {
	case len(path) > MaxLevels:
		return invalid("parent", "%s makes more than %d levels, %s: merge two of them", rule.Parent, MaxLevels, strings.Join(path, " in "))
	case rule.Exempt:
		return invalid("parent", "%s has no effect on an exempt rule, which spends nothing: remove it, or remove exempt", rule.Parent)
	case l.Mode == Leaky:
		return invalid("parent", "%s is in mode leaky, and leaky buckets may not nest: use mode shape", rule.Parent)
	case parent.Exempt || parent.Joins != "":
		return invalid("parent", "%s is exempt, so it has nothing to spend: make this rule exempt in its place", rule.Parent)
	case !parent.Shared.Peak.IsZero():
		err = invalid("peak", "%s cannot hold for a parent: give it to the rules below", parent.Shared.Peak)
	case parent.Quota.Spares():
		own := slices.IndexFunc(parent.Settings(), func(s Setting) bool { return s.Key == "over-quota" || s.Key == "free" })
		err = invalid(parent.Settings()[own].Key, "would not hold for the rules below: give it to each of them")
	default:
		return nil
	}
	err.Rule = rule.Parent
	return err
}

func parseRuleName(text string) (string, error) {
	if text = strings.TrimSpace(text); !ruleNamePattern.MatchString(text) {
		return "", refuse(text, "is not a rule's name: write 1 to 64 ASCII letters, digits, dots, dashes or underscores")
	}
	return text, nil
}
