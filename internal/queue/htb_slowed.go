package queue

import (
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// slowedLeaves returns the classes for a slot's packets beyond a quota that slows them. They are
// always there, so that the program can turn to them by itself.
func slowedLeaves(buckets policy.ResolvedBuckets, slot uint32) Leaves {
	leaves := leavesOf(buckets.Slowed, 0, false)
	if leaves.Lanes == 0 {
		return leaves
	}
	leaves.Parent = slowedID(slot)
	if leaves.Bulk = leaves.Parent + 2; leaves.Sparse != 0 {
		leaves.Sparse = leaves.Parent + 1
	}
	return leaves
}

// slowedLeavesOf returns those of the target, and then each rule's.
func slowedLeavesOf(config maps.Config) []Leaves {
	all := []Leaves{slowedLeaves(config.Resolved.ResolvedBuckets, 0)}
	for i, rule := range config.Resolved.Rules {
		all = append(all, slowedLeaves(rule.ResolvedBuckets, config.Rules[i].Slot))
	}
	return all
}
