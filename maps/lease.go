package maps

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
)

const (
	// A bucket's leases together hold this fraction of its burst, which its clock gives up. A
	// shaper can spare more: its burst is short, and a packet that misses it only waits.
	policerLeaseDivisor, shaperLeaseDivisor = 256, 16
	// A smaller lease would not outlast a few packets.
	leastLeaseBytes, leastLeasePackets = 4 << 10, 16
	// A flow's lease ends long before its odometer wraps, also if no bucket limits the flow.
	mostLeaseBytes, mostLeasePackets = 1 << 30, 1 << 20

	odometerByteBits = uint(bpf.NettbScaleODOMETER_BYTE_BITS)
)

// leasedParams returns the policy: each slot's parameters, with their leases.
func (c Config) leasedParams() []bpf.NettbParams {
	all := encodeParams(c)
	cpus, err := ebpf.PossibleCPU() // without it, no per-CPU map can be used either
	for i := 0; i < len(all) && !c.Exact && err == nil; i++ {
		grantLeases(&all[i], uint64(cpus))
	}
	return all
}

// hasLeases reports whether the program needs its fast path. A low rate has no burst to lend from,
// and its program loads sooner without. A rate that moves keeps one program.
func (c Config) hasLeases() bool {
	lends := func(params bpf.NettbParams) bool { return params.Flow.Lease != 0 || params.Target.Lease != 0 }
	return c.Resolved.Moving.Scale != 0 || slices.ContainsFunc(c.leasedParams(), lends)
}

// grantLeases opens the fast path to the packets of these parameters, if every bucket can lend. The
// shared buckets lend to each CPU, in ticks, and a flow's bucket to its flow, as an odometer reads.
// The target lends in any case, as a policer's general path also spends that lease.
func grantLeases(params *bpf.NettbParams, cpus uint64) {
	target, rule, flow := &params.Target, &params.Rule, &params.Flow
	lend(target, leaseTicks(target, cpus), cpus)
	canLend := func(bucket *bpf.NettbBucket, holders uint64) bool {
		return bucket.Unit == 0 || leaseTicks(bucket, holders) > 0
	}
	hasQuota := params.RuleQuota.Amount|params.TargetQuota.Amount != 0 // which has to see every packet
	if hasQuota || params.Parent != 0 || params.Group != 0 || params.HasPlans != 0 || params.Address.Unit != 0 || target.Unit != 0 && target.Lease == 0 || !canLend(rule, cpus) || !canLend(flow, 1) {
		return
	}
	lend(rule, leaseTicks(rule, cpus), cpus)

	packets, bytes := uint64(mostLeasePackets), uint64(mostLeaseBytes)
	if flow.Unit != 0 {
		tokens := &bytes
		if flow.PerPacket != 0 {
			tokens = &packets
		}
		*tokens = min(*tokens, tokensIn(leaseTicks(flow, 1), flow.Unit))
		flow.Burst -= costOf(*tokens, flow.Unit)
	}
	flow.Lease = packets<<odometerByteBits + bytes
}

func lend(bucket *bpf.NettbBucket, ticks, holders uint64) {
	bucket.Lease = ticks
	bucket.Burst -= ticks * holders
}

// leaseTicks is what a bucket can lend to each of so many holders, or 0. A peak has to see every packet.
func leaseTicks(bucket *bpf.NettbBucket, holders uint64) uint64 {
	divisor, least := uint64(policerLeaseDivisor), uint64(leastLeaseBytes)
	if bucket.Queue != 0 {
		divisor = shaperLeaseDivisor
	}
	if bucket.PerPacket != 0 {
		least = leastLeasePackets
	}
	ticks := bucket.Burst / divisor / holders
	if bucket.Unit == 0 || bucket.PeakUnit != 0 || ticks < costOf(least, bucket.Unit) {
		return 0
	}
	return ticks
}

// costOf rounds up, and tokensIn down.
func costOf(tokens, unit uint64) uint64 {
	high, low := bits.Mul64(tokens, unit)
	return high<<(64-unitBits) + low>>unitBits + min(low%(1<<unitBits), 1)
}

func tokensIn(ticks, unit uint64) uint64 {
	tokens, _ := bits.Div64(ticks>>(64-unitBits), ticks<<unitBits, unit)
	return tokens
}

// passedOnLeases reads a flow's odometer, as bpf/odometer.h describes.
func passedOnLeases(lease *bpf.NettbFlowLease) Count {
	full := lease.Passed
	difference := int64(lease.Odometer - lease.Start - full.Packets<<odometerByteBits - full.Bytes)
	bytes := difference << (64 - odometerByteBits) >> (64 - odometerByteBits)
	return Count{Packets: full.Packets + uint64((difference-bytes)>>odometerByteBits), Bytes: full.Bytes + uint64(bytes)}
}

// jiffyNs is the length of the kernel's tick, by which the coarse clock moves.
var jiffyNs = sync.OnceValue(func() uint32 {
	var step unix.Timespec
	_ = unix.ClockGetres(unix.CLOCK_MONOTONIC_COARSE, &step) // fails only for an unknown clock
	return uint32(step.Nano())
})
