package queue

import (
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// slowedLeaves returns the classes for a slot's packets beyond a quota that slows them. They are
// always there, so that the program can turn to them by itself.
func slowedLeaves(buckets policy.ResolvedBuckets, slot uint32) Leaves {
	const classesEach = 3
	leaves := leavesOf(buckets.Slowed, 0, false)
	if leaves.Lanes == 0 {
		return leaves
	}
	leaves.Parent = classID(maps.MaxSlot+2) + classesEach*slot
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

// addSlowed puts the slowed classes of the target and of the shares under the root, and those of
// other rules under the class of all other traffic.
func (t *htb) addSlowed(config maps.Config, root, others uint32) {
	resolved, least := config.Resolved, leastRates(config)
	for i, leaves := range slowedLeavesOf(config) {
		if leaves.Lanes == 0 {
			continue
		}
		parent, own, ceiling, share := root, borrowsAll, rateOf(leaves.Bucket), resolved.Share
		if i > 0 && resolved.Rules[i-1].Share.IsZero() {
			parent = others
		} else if i > 0 {
			own, share = least[config.Rules[i-1].Slot], resolved.Rules[i-1].Share
			own.bytesPerSecond = min(own.bytesPerSecond, ceiling.bytesPerSecond)
		}
		t.add(leaves.Parent, parent, own, ceiling)
		t.addLeaves(leaves, noCeiling, 0, standingOf(resolved, share, leaves))
	}
}
