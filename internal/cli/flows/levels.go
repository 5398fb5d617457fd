package flows

import (
	"slices"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Level is one row of a limit's tree: a rule, or all other traffic of a level that shares divide.
type Level struct {
	// Rule is the index of the rule. For other traffic it is that of the divided rule, or policy.Top.
	Rule     int
	IsOthers bool
	Depth    int
	// Portion is zero unless it is a share.
	Portion maps.Portion
}

// Levels lists a limit's rules, each followed by those below it, and then by its other traffic.
func Levels(resolved policy.Resolved) (levels []Level) {
	nesting, divisions := resolved.Nesting(), maps.Divide(resolved)
	var list func(parent, depth int)
	list = func(parent, depth int) {
		portionOf := func(rule int) (portion maps.Portion) {
			if i := slices.IndexFunc(divisions[parent], func(p maps.Portion) bool { return p.Rule == rule }); i >= 0 {
				portion = divisions[parent][i]
			}
			return portion
		}
		for _, child := range nesting.Children(parent) {
			levels = append(levels, Level{Rule: child, Depth: depth, Portion: portionOf(child)})
			list(child, depth+1)
		}
		if others := portionOf(parent); others.IsOthers {
			levels = append(levels, Level{Rule: parent, IsOthers: true, Depth: depth, Portion: others})
		}
	}
	list(policy.Top, 1)
	return levels
}

// PaceOfOthers returns the pace of the share that a level's other traffic makes up, which has no counters
// of its own: it is the level's, less that of its shares and of what is exempt. The target's name is empty.
func PaceOfOthers(resolved policy.Resolved, level int, paceOf func(name string) Pace) Pace {
	var apart Pace
	var name string
	if level != policy.Top {
		name = resolved.Rules[level].Name
	}
	for _, rule := range resolved.Rules {
		if rule.Parent == name && (rule.Exempt || !rule.Share.IsZero()) {
			apart = apart.plus(paceOf(rule.Name))
		}
	}
	whole := paceOf(name)
	return Pace{
		whole.Passed.Minus(apart.Passed), whole.Dropped.Minus(apart.Dropped), whole.HandedBack.Minus(apart.HandedBack),
		whole.Offered - min(apart.Offered, whole.Offered),
	}
}

// SiteDepths returns the depth of each site, from 1. Each must come after its parent.
func SiteDepths(sites []maps.ParentState) []int {
	depths, byName := make([]int, len(sites)), make(map[string]int, len(sites))
	for i := range sites {
		depths[i] = byName[sites[i].Above] + 1
		byName[sites[i].Name] = depths[i]
	}
	return depths
}
