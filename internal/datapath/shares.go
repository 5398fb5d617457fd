package datapath

import (
	"time"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

const (
	// The lightest share of a priority weighs this many times all the shares below it together,
	// which so keep a trickle of at most 3% of what the guarantees leave over.
	priorityFactor = 32
	// Guarantees that fill the rate are scaled down to this part of it, to leave that trickle.
	mostGuaranteed = 0.98
	// However little a share is due, its wait is reckoned as if it had this part of the rate.
	leastPart = 1.0 / 4096

	// A share's rate is averaged over this long and the time of an offloaded packet.
	shareMemory      = 20 * time.Millisecond
	offloadedPackets = 44
)

// Division is how the shares divide the target's rate, in parts of 1.
type Division []Portion

// Portion is one share's entry in a Division.
type Portion struct {
	Slot      uint32
	Guarantee float64
	// Weight is the share's part of what the guarantees leave over, with its priority worked in.
	Weight float64
	// Least is what the share gets while every share is busy.
	Least float64
}

// Division lists the share of all other traffic, and then the rules' shares. It is empty if the
// target's rate is not divided.
func (c Config) Division() (division Division) {
	if !c.Plan.IsDivided() {
		return nil
	}
	shares, division := []policy.Share{c.Plan.Share}, Division{{}}
	for i, rule := range c.Plan.Rules {
		if !rule.Share.IsZero() {
			shares, division = append(shares, rule.Share), append(division, Portion{Slot: c.Rules[i].Slot})
		}
	}
	var guaranteed float64
	for i, share := range shares {
		division[i].Guarantee = float64(share.MinRate.PerSecond) / float64(c.Plan.Shared.Rate.PerSecond)
		guaranteed += division[i].Guarantee
	}
	granted := min(guaranteed, mostGuaranteed)
	for i, weight := range weightsOf(shares) {
		portion := &division[i]
		if guaranteed > granted {
			portion.Guarantee *= granted / guaranteed
		}
		portion.Weight, portion.Least = weight, portion.Guarantee+(1-granted)*weight
	}
	return division
}

// weightsOf turns priorities into weights, which add up to 1.
func weightsOf(shares []policy.Share) []float64 {
	weights, total := make([]float64, len(shares)), 0.0
	for priority := policy.Low; priority >= policy.High; priority-- {
		lightest := uint16(policy.MaxWeight)
		for _, share := range shares {
			if share.Priority == priority {
				lightest = min(lightest, share.Weight)
			}
		}
		unit := max(priorityFactor*total, 1) / float64(lightest)
		for i, share := range shares {
			if share.Priority == priority {
				weights[i] = unit * float64(share.Weight)
				total += weights[i]
			}
		}
	}
	for i := range weights {
		weights[i] /= total
	}
	return weights
}

// encodeShares returns the terms of each share by its slot.
func encodeShares(config Config) map[uint32]bpf.NettbShareTerms {
	const whole = float64(bpf.NettbScaleWHOLE_RATE)
	division, shares := config.Division(), map[uint32]bpf.NettbShareTerms{}
	memory := memoryOf(config.Plan.Shared.Rate)
	for i, portion := range division {
		shares[portion.Slot] = bpf.NettbShareTerms{
			Memory: memory, LeastOffered: uint64(max(portion.Least, leastPart) * float64(memory)),
			Guarantee: uint32(portion.Guarantee * whole), Weight: max(uint32(portion.Weight*whole), 1),
			NextSlot: division[(i+1)%len(division)].Slot, IsOwn: uint32(bit(portion.Slot != 0)),
		}
	}
	return shares
}

func memoryOf(rate policy.Rate) uint64 {
	return uint64(shareMemory)<<tickBits + packetTicks(rate, offloadedPackets)
}
