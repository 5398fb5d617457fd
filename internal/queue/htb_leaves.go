package queue

import (
	"cmp"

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
	for i, rule := range c.Resolved.Rules {
		bucket := rule.Shared
		if !rule.Share.IsZero() && !bucket.Waits() {
			bucket = c.Resolved.Shared
			bucket.Peak = policy.Rate{}
		}
		leaves := leavesOf(bucket, c.Rules[i].Slot, !rule.ShareBy.IsZero())
		rules = append(rules, leaves)
	}
	return target, rules
}

// Routes returns the config's Routes. Only HTB needs any.
func Routes(config maps.Config) (routes []maps.Route) {
	if !config.Resolved.UsesHTB() {
		return nil
	}
	target, rules := LeavesOf(config)
	slowed := slowedLeavesOf(config)
	for i, own := range append([]Leaves{target}, rules...) {
		leaves := cmp.Or(own, target)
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
