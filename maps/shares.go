package maps

import (
	"math"
	"slices"
	"time"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

const (
	// The lightest share of a priority weighs this many times all the shares below it together.
	priorityFactor = 128
	// The shares below the first priority are together sure of this part of the rate.
	trickle = 0.02
	// Guarantees that fill the rate are scaled down to this part of it, so that nothing starves.
	mostGuaranteed = 0.97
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
	// Rule is empty for the share of all other traffic.
	Rule string
	Slot uint32
	// Share holds the settings, and Ceiling the rule's rate, or 1.
	Share     policy.Share
	Ceiling   float64
	Guarantee float64
	// Trickle is what the shares below the first priority are together sure of, if this is one.
	Trickle float64
	// Weight is the share's part of what the guarantees leave over, with its priority worked in.
	Weight float64
	// Least is what the share gets while every share is busy, if ceilings are left out.
	Least float64
}

// Divide lists the share of all other traffic, and then the rules' shares, all without slots. It is
// empty if the target's rate is not divided.
func Divide(resolved policy.Resolved) Division {
	if !resolved.IsDivided() {
		return nil
	}
	whole := resolved.Shared.Rate
	shares, division := []policy.Share{resolved.Share}, Division{{Share: resolved.Share, Ceiling: 1}}
	for _, rule := range resolved.Rules {
		if rule.Share.IsZero() {
			continue
		}
		portion := Portion{Rule: rule.Name, Share: rule.Share, Ceiling: 1}
		if rate := rule.Shared.Rate; !rate.IsZero() && rate.Packets == whole.Packets {
			portion.Ceiling = min(float64(rate.PerSecond)/float64(whole.PerSecond), 1)
		}
		shares, division = append(shares, rule.Share), append(division, portion)
	}
	left := 1.0
	for i, guarantee := range guaranteesOf(shares, whole) {
		division[i].Guarantee, left = guarantee, left-guarantee
	}
	for i, weight := range weightsOf(shares) {
		if slices.ContainsFunc(shares, func(other policy.Share) bool { return other.Priority < shares[i].Priority }) {
			division[i].Trickle = trickle
		}
		division[i].Weight, division[i].Least = weight, division[i].Guarantee+left*weight
	}
	return division
}

// Division is Divide with the slots filled in.
func (c Config) Division() Division {
	division, next := Divide(c.Resolved), 1
	for i, rule := range c.Resolved.Rules {
		if next < len(division) && division[next].Rule == rule.Name {
			division[next].Slot = c.Rules[i].Slot
			next++
		}
	}
	return division
}

// BusyRates returns what each share gets of the target's rate while all of them are busy. Unlike
// Least, it hands on what a ceiling keeps a share from using.
func (d Division) BusyRates(whole policy.Rate) (rates []policy.Rate) {
	partAt := func(p Portion, level float64) float64 { return min(p.Guarantee+p.Weight*level, p.Ceiling) }
	// The level at which the parts fill the rate spans many magnitudes, so bisect its exponent.
	low, high := -64.0, 64.0
	for range 64 {
		middle, sum := (low+high)/2, 0.0
		for _, portion := range d {
			sum += partAt(portion, math.Exp2(middle))
		}
		if sum < 1 {
			low = middle
		} else {
			high = middle
		}
	}
	for _, portion := range d {
		perSecond := math.Round(partAt(portion, math.Exp2(low)) * float64(whole.PerSecond))
		rates = append(rates, policy.Rate{PerSecond: uint64(perSecond), Packets: whole.Packets})
	}
	return rates
}

// guaranteesOf returns each share's min-rate or trickle, as a part of the rate.
func guaranteesOf(shares []policy.Share, rate policy.Rate) []float64 {
	first, asked := policy.Low, 0.0
	for _, share := range shares {
		first, asked = min(first, share.Priority), asked+float64(share.MinRate.PerSecond)
	}
	passedOver := slices.DeleteFunc(slices.Clone(shares), func(share policy.Share) bool { return share.Priority == first })
	whole, guarantees := max(float64(rate.PerSecond), asked/mostGuaranteed), make([]float64, len(shares))
	for i, share := range shares {
		if guarantees[i] = float64(share.MinRate.PerSecond) / whole; share.Priority != first {
			guarantees[i] = max(guarantees[i], trickle/float64(len(passedOver)))
		}
	}
	return guarantees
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

// encodeShares returns the parameters of each share by its slot.
func encodeShares(config Config) map[uint32]bpf.NettbShareParams {
	const whole = float64(bpf.NettbScaleWHOLE_RATE)
	division, shares := config.Division(), map[uint32]bpf.NettbShareParams{}
	memory := memoryOf(config.Resolved.Shared.Rate)
	for i, portion := range division {
		shares[portion.Slot] = bpf.NettbShareParams{
			Memory: memory, LeastOffered: uint64(max(portion.Least, leastPart) * float64(memory)),
			Guarantee: uint32(portion.Guarantee * whole), Trickle: uint32(portion.Trickle * whole), Weight: max(uint32(portion.Weight*whole), 1),
			NextSlot: division[(i+1)%len(division)].Slot, IsOwn: uint32(bit(portion.Slot != 0)),
		}
	}
	return shares
}

func memoryOf(rate policy.Rate) uint64 {
	return uint64(shareMemory)<<tickBits + packetTicks(rate, offloadedPackets)
}

// ShareDelay is how long the share now needs for a backlog, which is given as time at the
// target's rate.
func (t Totals) ShareDelay(backlog time.Duration, resolved policy.Resolved) time.Duration {
	target := resolved.Shared
	part := float64(t.offered) / float64(memoryOf(target.Rate))
	delay := time.Duration(float64(backlog) / min(max(part, leastPart), 1))
	if resolved.Qdisc == policy.FQ { // HTB alone reports its own backlog
		delay -= min(target.Burst.Duration(target.Rate), time.Duration(bpf.NettbScaleSHARE_LEAD_MS)*time.Millisecond, delay)
	}
	return delay
}
