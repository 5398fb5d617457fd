package queue

import (
	"math"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

const (
	unlimited = 2e12 / 8 // bytes a second
	// A class within its own rate does not ask its parent, so classes that must ask have none.
	noRate = 1

	htbTick = 64 * time.Nanosecond
	// HTB loses whatever time its timer is late by, unless it may catch up by this much.
	timerSlack = time.Millisecond

	// A burst would queue in the modem, so by default it leaves at this multiple of the rate.
	catchUp = 1.03

	// HTB must never hold back what the program lets skip the queue.
	sparseRateDivisor = uint64(bpf.NettbScaleSPARSE_DIVISOR)
	sparseBurst       = 250 * time.Millisecond
	sparseBurstBytes  = 8 << 10

	// Leaves take turns of this long for each unit of weight, within these sizes. A leaf with one
	// flow has little waiting, and loses the rest of a longer turn. A shorter one favours large
	// packets, as HTB gives a packet that is larger than the turn one turn all the same.
	turn                      = 4 * time.Millisecond
	leastQuantum, mostQuantum = 6 << 10, 72 << 10

	// A share's own rate needs only enough burst to make up for a late timer. It borrows the rest.
	shareBurst = time.Duration(bpf.NettbScaleSHARE_LEAD_MS) * time.Millisecond

	// The program decides what is dropped. Leaves have this much more room, as its clock is not HTB's.
	spareBytes = 1 << 20

	sparsePrio = 0
)

// htb is a tree of classes, parents first. A bulk leaf is an fq, if the kernel has that.
//
//	target (rate, peak) ─┬─ share (its least, rate) ─┬─ sparse leaf
//	                     │                           └─ bulk leaf (peak)
//	                     └─ all other traffic (its least) ─┬─ sparse leaf
//	                                                       ├─ bulk leaf
//	                                                       └─ rule (rate) ─┬─ sparse leaf
//	                                                                       └─ bulk leaf (peak)
//
// A target with no shares holds the last three itself, and a parent holds its rules as the target
// does. A share's own rate is what it gets while all are busy, and it borrows the rest by priority
// and weight. Sparse leaves have a rate of their own, so that they need not wait for a parent that is
// paying off a large packet, yet are charged to it. The shares below the first priority have one
// more class above them, for their trickle.
type htb struct {
	classes  []class
	target   policy.ResolvedBucket
	rules    []ruleLeaves
	fq       *fq // nil if every leaf is first in, first out
	maySplit bool
	// lendsAll is set if the shares have no rates of their own, and go by their turns alone.
	lendsAll bool
	// isInherited is set if another build has made the qdisc.
	isInherited bool
}

// ruleLeaves are those of a rule that is a share, or has a rate to wait for, or both.
type ruleLeaves struct {
	Leaves
	slot uint32
	// rate is the rule's own, or for a share the outermost.
	rate policy.Rate
}

// standing is how a bulk leaf competes for what its parents lend.
type standing struct{ prio, quantum uint32 }

type class struct {
	netlink.HtbClass
	leafBytes uint32 // 0 for an inner class
	isBulk    bool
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

func rateOf(b policy.ResolvedBucket) allowance { return allowanceOf(b.Rate, b.Burst.Duration(b.Rate)) }

func peakOf(b policy.ResolvedBucket) allowance { return allowanceOf(b.Peak, 0) }

func quantumAt(bucket policy.ResolvedBucket) uint32 {
	return uint32(min(max(rateOf(bucket).bytesPerSecond/uint64(time.Second/turn), leastQuantum), mostQuantum))
}

func roomOf(bucket policy.ResolvedBucket) uint64 {
	return uint64(bucket.LongestWait().Seconds() * float64(bucket.Rate.PerSecond) / 8)
}

func (t *htb) addLeaves(leaves Leaves, ceiling allowance, outerRoom uint64, standing standing) {
	rate := rateOf(leaves.Bucket).bytesPerSecond
	room := uint32(min(roomOf(leaves.Bucket)+outerRoom+spareBytes, math.MaxInt32))
	if leaves.Sparse != 0 {
		own := allowance{rate / sparseRateDivisor, sparseBurst}
		own.burst = min(max(own.burst, sparseBurstBytes*time.Second/time.Duration(own.bytesPerSecond)), time.Minute)
		leaf := t.add(leaves.Sparse, leaves.Parent, own, noCeiling)
		leaf.Prio, leaf.leafBytes = sparsePrio, room
	}
	for lane := range leaves.Lanes {
		leaf := t.add(leaves.Bulk+lane, leaves.Parent, borrowsAll, ceiling)
		leaf.Prio, leaf.Quantum, leaf.leafBytes, leaf.isBulk = standing.prio, standing.quantum, room, true
	}
}

func (t *htb) add(id, parent uint32, rate, ceiling allowance) *class {
	t.classes = append(t.classes, class{HtbClass: netlink.HtbClass{
		ClassAttrs: netlink.ClassAttrs{Handle: id, Parent: parent},
		Rate:       sendable(rate.bytesPerSecond), Buffer: uint32(rate.burst / htbTick),
		Ceil: sendable(ceiling.bytesPerSecond), Cbuffer: uint32(ceiling.burst / htbTick),
		Quantum: leastQuantum,
	}})
	return &t.classes[len(t.classes)-1]
}

// sendable avoids a rate whose low 32 bits are zero, which the kernel takes for no rate at all.
func sendable(bytesPerSecond uint64) uint64 {
	if uint32(bytesPerSecond) == 0 {
		return bytesPerSecond - 1
	}
	return bytesPerSecond
}
