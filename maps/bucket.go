package maps

import (
	"math/bits"
	"time"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

const (
	tickBits       = uint(bpf.NettbScaleTICK_BITS)
	unitBits       = uint(bpf.NettbScaleUNIT_BITS)
	ticksPerSecond = uint64(time.Second) << tickBits

	// Sparse packets may spend this much of their allowance's time at once. That is 5 ms of a
	// shaper's rate and two full packets at least, or a few small packets of a policer's.
	sparseBurst        = 20 * time.Millisecond
	sparseBurstPackets = 2
	policedBurstBytes  = 2 * uint64(bpf.NettbScaleSMALL_BYTES)

	// A flow may always have so many full packets waiting, unless the queue is nearly full.
	fewPackets  = 4
	packetBytes = uint64(bpf.NettbScaleSPARSE_BYTES)
)

// unitOf is the cost of one byte or packet. It rounds down, and sizes round up, so a burst of
// ten packets always holds ten.
func unitOf(rate policy.Rate) uint64 {
	if rate.IsZero() {
		return 0
	}
	return (ticksPerSecond << unitBits) * bitsPerToken(rate) / rate.PerSecond
}

func bitsPerToken(rate policy.Rate) uint64 {
	if rate.Packets {
		return 1
	}
	return 8
}

// ticksOf prices a size as the program would: tokens cost their units, so the two round alike.
func ticksOf(size policy.Size, rate policy.Rate) uint64 {
	if size.Unit == policy.Nanoseconds {
		return size.Amount << tickBits
	}
	high, low := bits.Mul64(size.Amount, unitOf(rate))
	ticks, rest := bits.Div64(high, low, 1<<unitBits)
	return ticks + min(rest, 1)
}

// packetTicks is the time of so many full packets.
func packetTicks(rate policy.Rate, count uint64) uint64 {
	if !rate.Packets {
		count *= packetBytes
	}
	return costOf(count, unitOf(rate))
}

func encodeBucket(resolved policy.ResolvedBucket) bpf.NettbBucket {
	if !resolved.IsOn() {
		return bpf.NettbBucket{}
	}
	rate := resolved.Rate
	bucket := bpf.NettbBucket{
		Unit:      unitOf(rate),
		Burst:     max(ticksOf(resolved.Burst, rate), unitOf(rate)>>unitBits),
		Queue:     ticksOf(resolved.Queue, rate),
		FairWait:  ticksOf(resolved.Share, rate),
		LoneWait:  ticksOf(resolved.LoneShare, rate),
		PeakUnit:  unitOf(resolved.Peak),
		PerPacket: uint64(bit(rate.Packets)),
	}
	const sparseTicks = uint64(sparseBurst) << tickBits
	switch {
	case resolved.Mode == policy.Shape:
		bucket.FewPackets = packetTicks(rate, fewPackets)
		bucket.SparseBurst = max(sparseTicks, packetTicks(rate, sparseBurstPackets*uint64(bpf.NettbScaleSPARSE_DIVISOR)))
	case resolved.Mode == policy.Police && !rate.Packets:
		bucket.SparseBurst = max(sparseTicks, costOf(policedBurstBytes*uint64(bpf.NettbScalePOLICED_DIVISOR), bucket.Unit))
	}
	return bucket
}
