package lockout

import (
	"slices"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// ThroughGroups returns what changes do to interfaces by way of their groups, each as a change to a limit
// of the interface. The limits are those that there are now.
func ThroughGroups(changes []loader.Change, limits []loader.Status) (through []loader.Change) {
	all := slices.Clone(changes)
	for _, limit := range limits {
		if !slices.ContainsFunc(changes, func(c loader.Change) bool { return c.Target == limit.Target && c.Direction == limit.Direction }) {
			all = append(all, loader.Change{Target: limit.Target, Direction: limit.Direction, Before: &limit.Limit, After: &limit.Limit})
		}
	}
	for _, member := range all {
		groupOf := func(limit *policy.Limit) (group loader.Change) {
			if limit == nil || limit.Group == "" {
				return group
			}
			name := policy.GroupTarget(limit.Group)
			if i := slices.IndexFunc(all, func(c loader.Change) bool { return c.Target == name && c.Direction == member.Direction }); i >= 0 {
				group = all[i]
			}
			return group
		}
		member.Before, member.After = asSpentBy(groupOf(member.Before).Before, member.Before), asSpentBy(groupOf(member.After).After, member.After)
		if member.After != nil {
			through = append(through, member)
		}
	}
	return through
}

// asSpentBy returns a group's limit with a member's rules, of which only the exemptions count. The group may be nil.
func asSpentBy(group, member *policy.Limit) *policy.Limit {
	if group == nil {
		return nil
	}
	spent := policy.Limit{Buckets: group.Buckets, Group: member.Group, Observe: group.Observe || member.Observe}
	for _, rule := range member.Rules {
		spent.Rules = append(spent.Rules, policy.Rule{Match: rule.Match, Exempt: rule.Exempt})
	}
	return &spent
}
