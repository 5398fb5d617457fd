package maps

import (
	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// QdiscHandle is the handle of nettb's root qdisc, 7462: ("tb").
const QdiscHandle = 0x7462 << 16

// Only so many rules get a leaf for each flow; the others have one, as every leaf costs memory.
const rulesWithLanes = 16

// Leaves are the HTB classes into which the program sends one waiting bucket's packets.
type Leaves struct {
	Bucket policy.PlannedBucket
	// Parent is free for the class that holds the bucket's rate.
	Parent uint32
	// Sparse takes the packets that skip the queue. It is zero if none may.
	Sparse uint32
	// Bulk is the first of Lanes classes with consecutive ids.
	Bulk, Lanes uint32
}

// Leaves returns the classes of the target's shared bucket, and of each rule's. Those of a bucket
// that does not wait are zero, but for the target's Parent, which is the root of the tree.
func (c Config) Leaves() (target Leaves, rules []Leaves) {
	target = leavesOf(c.Plan.Shared, 0, true)
	target.Parent = classID(0)
	withLanes := 0
	for i, rule := range c.Plan.Rules {
		rules = append(rules, leavesOf(rule.Shared, c.Rules[i].Slot, withLanes < rulesWithLanes))
		withLanes += int(bit(rule.Shared.Waits()))
	}
	return target, rules
}

func classID(slot uint32) uint32 { return QdiscHandle + 1 + slot*(2+uint32(bpf.NettbScaleLANES)) }

func leavesOf(bucket policy.PlannedBucket, slot uint32, mayHaveLanes bool) Leaves {
	if !bucket.Waits() {
		return Leaves{}
	}
	leaves := Leaves{Bucket: bucket, Parent: classID(slot), Bulk: classID(slot) + 2, Lanes: 1}
	if bucket.Mode == policy.Shape {
		leaves.Sparse = leaves.Parent + 1
		if mayHaveLanes {
			leaves.Lanes = uint32(bpf.NettbScaleLANES)
		}
	}
	return leaves
}
