package maps

import (
	"cmp"
	"slices"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// deferredRules returns the slots of the rules whose long queues pay the target only as they drain.
// Their packets will leave whatever else is waiting by then. So, slowest first, their rates may add
// up to half of what the target, or the share that they are in, is sure to have.
func (c Config) deferredRules() (slots []uint32) {
	target := c.Resolved.Shared
	if target.Mode != policy.Shape || !target.Peak.IsZero() {
		return nil
	}
	spare := map[uint32]float64{0: float64(target.Rate.PerSecond) / 2}
	for _, portion := range Divide(c.Resolved)[policy.Top] {
		spare[c.SlotAt(portion.Rule)] = portion.Least * float64(target.Rate.PerSecond) / 2
	}
	var shaped []int
	nesting := c.Resolved.Nesting()
	for i, rule := range c.Resolved.Rules {
		if rule.Shared.Mode == policy.Shape && rule.Shared.Rate.Packets == target.Rate.Packets && rule.Parent == "" && !nesting.HasChildren(i) {
			shaped = append(shaped, i)
		}
	}
	rateOf := func(i int) float64 { return float64(c.Resolved.Rules[i].Shared.Rate.PerSecond) }
	slices.SortStableFunc(shaped, func(a, b int) int { return cmp.Compare(rateOf(a), rateOf(b)) })
	for _, i := range shaped {
		slot, share := c.Rules[i].Slot, uint32(0)
		if !c.Resolved.Rules[i].Share.IsZero() {
			share = slot
		}
		if rateOf(i) <= spare[share] {
			slots, spare[share] = append(slots, slot), spare[share]-rateOf(i)
		}
	}
	return slots
}

func linkDeferredRules(all []bpf.NettbParams, slots []uint32) {
	last := &all[0]
	for _, slot := range slots {
		last.NextDeferred = slot
		last = &all[slot]
		last.IsDeferred = 1
	}
}
