package budget

import (
	"cmp"
	"slices"
	"time"
)

// A division is of the rate or of the quota. Every node works out the same one from the same parts.
type division struct {
	pot    uint64
	stakes []stake
	// A claim is left alone unless what is unspent of it is off by more than this factor and this amount.
	factor float64
	slack  uint64
}

// stake is one part's side of a division.
type stake struct{ claim, spent, due uint64 }

func (d division) exceeds(a, b, spent uint64) bool {
	return float64(minus(a, spent)) > float64(minus(b, spent))*d.factor+float64(d.slack)
}

func (d division) hasTooMuch(i int) bool {
	return d.exceeds(d.stakes[i].claim, d.stakes[i].due, d.stakes[i].spent)
}

func (d division) hasTooLittle(i int) bool {
	return d.exceeds(d.stakes[i].due, d.stakes[i].claim, d.stakes[i].spent)
}

// takenBeside adds up what the other parts claim or have spent.
func (d division) takenBeside(own int) (taken uint64) {
	for i, s := range d.stakes {
		if i != own {
			taken += max(s.claim, s.spent)
		}
	}
	return taken
}

func (d division) isOverdrawn() bool { return d.takenBeside(-1) > d.pot }

// divideRate gives each pod that is held an equal part of what the others do not want. With none
// held, the nodes get equal parts of what is spare. Stuck parts keep their claims.
func divideRate(parts []Part, isStuck func(Part) bool) division {
	type claimant struct {
		part          int
		weight, wants float64
	}
	d := division{pot: ratePot, stakes: make([]stake, len(parts)), factor: 1.02, slack: 10}
	left, live := d.pot, []int(nil)
	for i, part := range parts {
		if d.stakes[i].claim = part.Rate; isStuck(part) {
			d.stakes[i].due, left = part.Rate, minus(left, part.Rate)
		} else if !part.IsRetired {
			live = append(live, i)
		}
	}
	var claimants []claimant
	var weights float64
	for _, i := range live {
		pods, wants := float64(max(parts[i].Pods, 1)), float64(parts[i].Wants)
		if weights += pods; parts[i].IsHeld {
			claimants, weights = append(claimants, claimant{i, pods, pods * whole}, claimant{i, 1, wants}), weights+1
		} else {
			claimants = append(claimants, claimant{i, pods, max(wants, idlePot/float64(len(live)))})
		}
	}
	slices.SortStableFunc(claimants, func(a, b claimant) int { return cmp.Compare(a.wants/a.weight, b.wants/b.weight) })
	for _, c := range claimants {
		given := min(uint64(min(c.wants, float64(left)*c.weight/weights)), left)
		d.stakes[c.part].due += given
		left, weights = left-given, weights-c.weight
	}
	for _, i := range live {
		d.stakes[i].due += left / uint64(len(live))
	}
	return d
}

// divideQuota hands out all that is left, so that traffic goes on for as long as it can without the
// API server: a tenth to all nodes and one that may yet come, and the rest to those that are sending.
func divideQuota(amount uint64, parts []Part, isStuck func(Part) bool, now time.Time) division {
	d := division{pot: amount, stakes: make([]stake, len(parts)), factor: 2, slack: amount / 500 / uint64(len(parts))}
	left, live, sending := amount, []int(nil), []int(nil)
	for i, part := range parts {
		s := &d.stakes[i]
		s.claim, s.spent = part.Quota, part.usedAt(now)
		switch {
		case isStuck(part):
			s.due, left = s.claim, minus(left, max(s.claim, s.spent))
			continue
		case part.IsRetired:
		case part.IsSending:
			sending = append(sending, i)
			fallthrough
		default:
			live, s.due = append(live, i), min(s.spent, amount)
		}
		left = minus(left, s.spent)
	}
	give := func(amount uint64, to []int) {
		for _, i := range to {
			d.stakes[i].due += amount / uint64(len(to))
		}
	}
	if sending == nil {
		sending = live
	}
	give(left/10/uint64(len(live)+1)*uint64(len(live)), live)
	give(left-left/10, sending)
	return d
}

// claimOf returns the next claim of a part, given a division of the parts as they are stored and
// one with its own brought up to date. Only the stored one can make it give way, so a node that
// cannot write keeps what it has.
func claimOf(own int, stored, current division) uint64 {
	s := current.stakes[own]
	switch {
	case current.hasTooLittle(own):
		return s.due
	case stored.hasTooMuch(own), stored.isOverdrawn():
		return min(s.claim, s.due)
	default:
		return s.claim
	}
}
