package maps

import (
	"time"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

const (
	// However little a share is due, its wait is reckoned as if it had this part of the rate.
	leastPart = 1.0 / 4096

	// A share's rate is averaged over this long and the time of an offloaded packet.
	shareMemory      = 20 * time.Millisecond
	offloadedPackets = 44

	// noShare ends a list of shares. No policy is long enough to have its slot.
	noShare = 1<<16 - 1
)

// SlotAt returns the slot of a rule, or of the target for policy.Top.
func (c Config) SlotAt(rule int) uint32 {
	if rule == policy.Top {
		return 0
	}
	return c.Rules[rule].Slot
}

// shareParams are the parameters of a limit's shares, by the index of their rule.
type shareParams struct {
	// A rule that is divided has its other traffic in leaves, and itself in branches.
	leaves, branches map[int]bpf.NettbShareParams
	// firsts has the start of each division's list.
	firsts map[int]uint16
}

func encodeShares(config Config) shareParams {
	const whole = float64(bpf.NettbScaleWHOLE_RATE)
	resolved, nesting := config.Resolved, config.Resolved.Nesting()
	encoded := shareParams{map[int]bpf.NettbShareParams{}, map[int]bpf.NettbShareParams{}, map[int]uint16{}}
	for level, division := range Divide(resolved) {
		memory := memoryOf(resolved.BucketsAt(resolved.Outermost(nesting, level)).Shared.Rate)
		next := uint16(noShare)
		for i := len(division) - 1; i >= 0; i-- {
			portion, slot := division[i], uint16(config.SlotAt(division[i].Rule))
			params := bpf.NettbShareParams{
				Memory: memory, LeastOffered: uint64(max(portion.Least, leastPart) * float64(memory)),
				Guarantee: uint32(portion.Guarantee * whole), Trickle: uint32(portion.Trickle * whole), Weight: max(uint32(portion.Weight*whole), 1),
				Slot: slot, Next: next,
			}
			if next = 2 * slot; !portion.IsOthers && resolved.Rules[portion.Rule].IsDivided {
				encoded.branches[portion.Rule], next = params, next+1
			} else {
				encoded.leaves[portion.Rule] = params
			}
		}
		encoded.firsts[level] = next
	}
	return encoded
}

// enter gives the parameters of a rule, which start as its parent's, its place among the shares.
func (s shareParams) enter(params *bpf.NettbParams, rule int, slot uint32) (hasOwn bool) {
	params.Branch, params.FirstShare = s.branches[rule], noShare
	if first, isDivided := s.firsts[rule]; isDivided {
		params.FirstShare, params.Divided[params.Divisions] = first, uint16(slot)
		params.Divisions++
	}
	share, hasOwn := s.leaves[rule]
	if hasOwn {
		params.Share = share
	}
	return hasOwn
}

// mostShares is the length of the longest division.
func mostShares(resolved policy.Resolved) (most uint32) {
	counts := map[string]uint32{}
	for _, rule := range resolved.Rules {
		if !rule.Share.IsZero() {
			counts[rule.Parent]++
			most = max(most, 1+counts[rule.Parent])
		}
	}
	return most
}

func memoryOf(rate policy.Rate) uint64 {
	return uint64(shareMemory)<<tickBits + packetTicks(rate, offloadedPackets)
}

// ShareDelay is how long the share now needs for a backlog, which is given as time at the
// outermost rate.
func (t Totals) ShareDelay(backlog time.Duration, outermost policy.ResolvedBucket, qdisc policy.Qdisc) time.Duration {
	part := float64(t.offered) / float64(memoryOf(outermost.Rate))
	delay := time.Duration(float64(backlog) / min(max(part, leastPart), 1))
	if qdisc == policy.FQ { // HTB alone reports its own backlog
		delay -= min(outermost.Burst.Duration(outermost.Rate), time.Duration(bpf.NettbScaleSHARE_LEAD_MS)*time.Millisecond, delay)
	}
	return delay
}
