package datapath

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

	// Sparse packets may skip the queue at once for this much of the bucket's time, or four of
	// the largest if that is more.
	sparseBurst, sparseBurstPackets = 5 * time.Millisecond, 4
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

func tokenTicks(rate policy.Rate, bytes, packets uint64) uint64 {
	if rate.Packets {
		return ticksOf(policy.Size{Amount: packets, Unit: policy.Packets}, rate)
	}
	return ticksOf(policy.Size{Amount: bytes, Unit: policy.Bytes}, rate)
}

func encodeBucket(planned policy.PlannedBucket) bpf.NettbBucket {
	if !planned.IsOn() {
		return bpf.NettbBucket{}
	}
	rate := planned.Rate
	bucket := bpf.NettbBucket{
		Unit:      unitOf(rate),
		Burst:     max(ticksOf(planned.Burst, rate), unitOf(rate)>>unitBits),
		Queue:     ticksOf(planned.Queue, rate),
		Share:     ticksOf(planned.Share, rate),
		LoneShare: ticksOf(planned.LoneShare, rate),
		PeakUnit:  unitOf(planned.Peak),
		PerPacket: uint64(bit(rate.Packets)),
	}
	if planned.Mode == policy.Shape {
		least := tokenTicks(rate, sparseBurstPackets*uint64(bpf.NettbScaleSPARSE_BYTES), sparseBurstPackets)
		bucket.SparseBurst = max(uint64(sparseBurst)<<tickBits, least) * uint64(bpf.NettbScaleSPARSE_DIVISOR)
	}
	return bucket
}
