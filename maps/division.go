package maps

import (
	"math"
	"slices"

	"github.com/nettb/nettb/policy"
)

const (
	// The lightest share of a priority weighs this many times all the shares below it together.
	priorityFactor = 128
	// The shares below the first priority are together sure of this part of the rate.
	trickle = 0.02
	// Guarantees that fill the rate are scaled down to this part of it, so that nothing starves.
	mostGuaranteed = 0.97
)

// Division is how shares divide a rate, or a share. That of all other traffic comes first.
type Division []Portion

// Portion is one share's entry in a Division. Its parts are of the outermost rate, which is 1.
type Portion struct {
	// Rule is the index of the share's rule. For all other traffic it is that of the rule which is
	// divided, or policy.Top.
	Rule     int
	IsOthers bool
	// Share holds the settings, and Ceiling the most that it can use.
	Share     policy.Share
	Ceiling   float64
	Guarantee float64
	// Trickle is what the shares below the first priority are together sure of, if this is one.
	Trickle float64
	// Weight is its part of what the guarantees leave over, with its priority worked in. Those of a
	// Division add up to 1.
	Weight float64
	// Least is what the share gets while every share is busy, if the others' ceilings are left out.
	Least float64
	// Busy is what it gets then, with what their ceilings keep the others from using.
	Busy policy.Rate
}

// Divide returns a Division for each rule that is divided, by its index, and for the target at policy.Top.
func Divide(resolved policy.Resolved) map[int]Division {
	if !resolved.HasShares() {
		return nil
	}
	d := divider{resolved, resolved.Nesting(), map[int]Division{}}
	if resolved.IsDivided() {
		d.divide(policy.Top, resolved.Shared.Rate, 1, 1)
	}
	for i, rule := range resolved.Rules {
		if rule.IsDivided && rule.Share.IsZero() {
			d.divide(i, rule.Shared.Rate, 1, 1)
		}
	}
	return d.all
}

type divider struct {
	policy.Resolved
	nesting policy.Nesting
	all     map[int]Division
}

// divide enters the division of a level that gets these parts of the whole, and those below it.
func (d divider) divide(level int, whole policy.Rate, least, busy float64) {
	division := d.portionsOf(level, whole)
	shares := make([]policy.Share, len(division))
	for i := range division {
		shares[i] = division[i].Share
	}
	left := least
	for i, guarantee := range guaranteesOf(shares, least*float64(whole.PerSecond)) {
		division[i].Guarantee = guarantee * least
		left -= division[i].Guarantee
	}
	for i, weight := range weightsOf(shares) {
		if slices.ContainsFunc(shares, func(other policy.Share) bool { return other.Priority < shares[i].Priority }) {
			division[i].Trickle = trickle * least
		}
		division[i].Weight, division[i].Least = weight, division[i].Guarantee+left*weight
	}
	for i, part := range division.fill(busy) {
		portion := &division[i]
		portion.Busy = policy.Rate{PerSecond: uint64(math.Round(part * float64(whole.PerSecond))), Packets: whole.Packets}
		if !portion.IsOthers && d.Rules[portion.Rule].IsDivided {
			portion.Least = min(portion.Least, portion.Ceiling)
			d.divide(portion.Rule, whole, portion.Least, part)
		}
	}
	d.all[level] = division
}

// portionsOf lists a level's shares with their ceilings. A parent has other traffic only if it has a
// matcher, or a child that is no share.
func (d divider) portionsOf(level int, whole policy.Rate) Division {
	division := Division{{Rule: level, IsOthers: true, Share: policy.Share{Weight: 1, Priority: policy.Normal}, Ceiling: 1}}
	hasOthers := level == policy.Top || !d.Rules[level].Match.IsZero()
	if level == policy.Top {
		division[0].Share = d.Share
	}
	for _, child := range d.nesting.Children(level) {
		rule := d.Rules[child]
		if rule.Share.IsZero() {
			hasOthers = true
			continue
		}
		portion := Portion{Rule: child, Share: rule.Share, Ceiling: 1}
		if rate := rule.Shared.Rate; !rate.IsZero() && rate.Packets == whole.Packets {
			portion.Ceiling = min(float64(rate.PerSecond)/float64(whole.PerSecond), 1)
		}
		division = append(division, portion)
	}
	if !hasOthers {
		return division[1:]
	}
	return division
}

// fill returns what each share gets of a part of the whole while all of them are busy.
func (d Division) fill(part float64) (parts []float64) {
	partAt := func(p Portion, level float64) float64 { return min(p.Guarantee+p.Weight*level, p.Ceiling) }
	// The level at which the parts fill the rate spans many magnitudes, so bisect its exponent.
	low, high := -64.0, 64.0
	for range 64 {
		middle, sum := (low+high)/2, 0.0
		for _, portion := range d {
			sum += partAt(portion, math.Exp2(middle))
		}
		if sum < part {
			low = middle
		} else {
			high = middle
		}
	}
	for _, portion := range d {
		parts = append(parts, partAt(portion, math.Exp2(low)))
	}
	return parts
}

// guaranteesOf returns each share's min-rate or trickle, as a part of the rate.
func guaranteesOf(shares []policy.Share, perSecond float64) []float64 {
	first, asked := policy.Low, 0.0
	for _, share := range shares {
		first, asked = min(first, share.Priority), asked+float64(share.MinRate.PerSecond)
	}
	passedOver := slices.DeleteFunc(slices.Clone(shares), func(share policy.Share) bool { return share.Priority == first })
	whole, guarantees := max(perSecond, asked/mostGuaranteed), make([]float64, len(shares))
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
