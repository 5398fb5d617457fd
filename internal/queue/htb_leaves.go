package queue

import (
	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Leaves are the HTB classes into which the program sends the packets of one waiting bucket,
// or of one share.
type Leaves struct {
	Bucket policy.ResolvedBucket
	// Parent is free for the class that holds the bucket's rate.
	Parent uint32
	// Sparse takes the packets that skip the queue. It is zero if none may.
	Sparse uint32
	// Bulk is the first of Lanes classes with consecutive ids. Only share-by has more than one.
	Bulk, Lanes uint32
}

// LeavesOf returns the classes of the target's shared bucket, and of each rule. Those of a bucket
// that does not wait are zero, but for the target's Parent, which is the root of the tree.
func LeavesOf(c maps.Config) (target Leaves, rules []Leaves) {
	target = leavesOf(c.Resolved.Shared, 0, !c.Resolved.ShareBy.IsZero())
	target.Parent = classID(0)
	rules = make([]Leaves, len(c.Rules))
	nesting := c.Resolved.Nesting()
	for _, i := range nesting.ParentsFirst() {
		rule := c.Resolved.Rules[i]
		bucket := rule.Shared
		if !rule.Share.IsZero() && !bucket.Waits() {
			bucket = leavesAround(nesting[i], nesting, target, rules).Bucket
			bucket.Peak = policy.Rate{}
		}
		rules[i] = leavesOf(bucket, c.Rules[i].Slot, !rule.ShareBy.IsZero())
	}
	return target, rules
}

// leavesAround returns those of a rule, or else of its nearest parent that has any, or else the target's.
func leavesAround(rule int, nesting policy.Nesting, target Leaves, rules []Leaves) Leaves {
	for ; rule != policy.Top; rule = nesting[rule] {
		if rules[rule].Lanes > 0 {
			return rules[rule]
		}
	}
	return target
}

// Routes returns the config's Routes. Only HTB needs any.
func Routes(config maps.Config) (routes []maps.Route) {
	if !config.Resolved.UsesHTB() {
		return nil
	}
	target, rules := LeavesOf(config)
	slowed, nesting := slowedLeavesOf(config), config.Resolved.Nesting()
	for i := range slowed {
		leaves := leavesAround(i-1, nesting, target, rules)
		routes = append(routes, maps.Route{
			Sparse: leaves.Sparse, Bulk: leaves.Bulk, HasLanes: leaves.Lanes > 1, SlowedSparse: slowed[i].Sparse, SlowedBulk: slowed[i].Bulk,
		})
	}
	return routes
}

func classID(slot uint32) uint32 { return Handle + 1 + slot*(2+uint32(bpf.NettbScaleLANES)) }

func firstBulkID(slot uint32) uint32 { return classID(slot) + 2 }

func leavesOf(bucket policy.ResolvedBucket, slot uint32, hasLanes bool) Leaves {
	if !bucket.Waits() {
		return Leaves{}
	}
	leaves := Leaves{Bucket: bucket, Parent: classID(slot), Bulk: firstBulkID(slot), Lanes: 1}
	if bucket.Mode == policy.Shape {
		leaves.Sparse = leaves.Parent + 1
		if hasLanes {
			leaves.Lanes = uint32(bpf.NettbScaleLANES)
		}
	}
	return leaves
}

// othersID is the class of a level's other traffic, if it has shares. The next is that of their trickle.
func othersID(slot uint32) uint32 {
	if slot == 0 {
		return classID(maps.MaxSlot + 1)
	}
	return slowedID(maps.MaxSlot+1) + 2*slot
}

func slowedID(slot uint32) uint32 { return classID(maps.MaxSlot+2) + 3*slot }
