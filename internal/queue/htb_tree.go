package queue

import (
	"math"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/datapath"
	"github.com/nettb/nettb/policy"
)

const (
	unlimited = 2e12 / 8 // bytes a second
	// A class within its own rate does not ask its parent, so classes that must ask have none.
	noRate = 1

	htbTick = 64 * time.Nanosecond
	// HTB loses whatever time its timer is late by, unless it may catch up by this much.
	timerSlack = time.Millisecond

	// The program lets a tenth of the rate skip the queue, and HTB must never hold that back.
	sparseRateDivisor = 4
	sparseBurst       = 250 * time.Millisecond
	sparseBurstBytes  = 8 << 10

	// Lanes take turns of this long, within these sizes. HTB gives a packet that is larger than
	// the turn one turn all the same, so short turns favour large packets.
	turn                      = 8 * time.Millisecond
	leastQuantum, mostQuantum = 20 << 10, 128 << 10

	// The program decides what is dropped. Leaves have this much more room, as its clock is not HTB's.
	spareBytes = 1 << 20

	sparsePriority, modestPriority, bulkPriority = 0, 1, 2
)

// htb is a tree of classes, parents first:
//
//	target (rate, peak) ─┬─ sparse leaf
//	                     ├─ lanes
//	                     └─ rule (rate) ─┬─ sparse leaf
//	                                     └─ lanes (peak)
//
// Sparse leaves have a rate of their own, so that they need not wait for a parent that is paying
// off a large packet, yet are charged to it.
type htb struct {
	classes []class
	target  policy.PlannedBucket
}

type class struct {
	netlink.HtbClass
	leafBytes uint32 // 0 for an inner class
}

// allowance is one of a class's two token buckets.
type allowance struct {
	bytesPerSecond uint64
	burst          time.Duration
}

var (
	borrowsAll = allowance{noRate, 0}
	noCeiling  = allowance{unlimited, time.Second}
)

func allowanceOf(rate policy.Rate, burst time.Duration) allowance {
	if rate.IsZero() {
		return noCeiling
	}
	return allowance{(rate.PerSecond + 7) / 8, max(burst, timerSlack)}
}

func rateOf(b policy.PlannedBucket) allowance { return allowanceOf(b.Rate, b.Burst.Duration(b.Rate)) }

func peakOf(b policy.PlannedBucket) allowance { return allowanceOf(b.Peak, 0) }

func layOutHTB(config datapath.Config) *htb {
	target, rules := LeavesOf(config)
	tree := &htb{target: target.Bucket}
	tree.add(target.Parent, netlink.HANDLE_ROOT, rateOf(target.Bucket), peakOf(target.Bucket))
	tree.addLeaves(target, noCeiling, 0, bulkPriority)
	// A rule loses the time that it spends waiting for its turn. So rules go first, as long as
	// together they cannot take more than half of the target's rate.
	spare := rateOf(target.Bucket).bytesPerSecond / 2
	for _, rule := range rules {
		if rule.Lanes == 0 {
			continue
		}
		tree.add(rule.Parent, target.Parent, borrowsAll, rateOf(rule.Bucket))
		priority := uint32(bulkPriority)
		if rate := rateOf(rule.Bucket).bytesPerSecond; rate <= spare {
			priority, spare = modestPriority, spare-rate
		}
		tree.addLeaves(rule, peakOf(rule.Bucket), roomOf(target.Bucket), priority)
	}
	return tree
}

func roomOf(bucket policy.PlannedBucket) uint64 {
	return uint64(bucket.LongestWait().Seconds() * float64(bucket.Rate.PerSecond) / 8)
}

func (t *htb) addLeaves(leaves Leaves, ceiling allowance, outerRoom uint64, priority uint32) {
	rate := rateOf(leaves.Bucket).bytesPerSecond
	room := uint32(min(roomOf(leaves.Bucket)+outerRoom+spareBytes, math.MaxInt32))
	quantum := uint32(min(max(rate/uint64(time.Second/turn), leastQuantum), mostQuantum))
	if leaves.Sparse != 0 {
		own := allowance{rate / sparseRateDivisor, sparseBurst}
		own.burst = min(max(own.burst, sparseBurstBytes*time.Second/time.Duration(own.bytesPerSecond)), time.Minute)
		leaf := t.add(leaves.Sparse, leaves.Parent, own, noCeiling)
		leaf.Prio, leaf.leafBytes = sparsePriority, room
	}
	for lane := range leaves.Lanes {
		leaf := t.add(leaves.Bulk+lane, leaves.Parent, borrowsAll, ceiling)
		leaf.Prio, leaf.Quantum, leaf.leafBytes = priority, quantum, room
	}
}

func (t *htb) add(id, parent uint32, rate, ceiling allowance) *class {
	t.classes = append(t.classes, class{HtbClass: netlink.HtbClass{
		ClassAttrs: netlink.ClassAttrs{Handle: id, Parent: parent},
		Rate:       rate.bytesPerSecond, Buffer: uint32(rate.burst / htbTick),
		Ceil: ceiling.bytesPerSecond, Cbuffer: uint32(ceiling.burst / htbTick),
		Quantum: leastQuantum,
	}})
	return &t.classes[len(t.classes)-1]
}
