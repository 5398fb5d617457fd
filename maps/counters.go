package maps

import (
	"fmt"
	"time"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
)

// Count is an amount of traffic: segments, and their bytes on the wire.
type Count struct {
	Packets uint64 `json:"packets"`
	Bytes   uint64 `json:"bytes"`
}

// Plus returns the sum of two counts.
func (c Count) Plus(other Count) Count {
	return Count{c.Packets + other.Packets, c.Bytes + other.Bytes}
}

// Minus returns what is left of a count without a part of it. Counters are read one after another,
// so the part can exceed the whole, which leaves nothing.
func (c Count) Minus(part Count) Count {
	return Count{c.Packets - min(part.Packets, c.Packets), c.Bytes - min(part.Bytes, c.Bytes)}
}

// Counters say what became of traffic. Passed includes Delayed, and Passed and Dropped together
// are all that was offered. While a limit only observes, all is Passed, beside WouldDrop and WouldDelay.
type Counters struct {
	Passed  Count `json:"passed"`
	Delayed Count `json:"delayed"`
	Dropped Count `json:"dropped"`
	// HandedBack is the part of Dropped that a local TCP socket kept, to send it later. It is not
	// counted for a subscriber.
	HandedBack Count  `json:"handed_back,omitzero"`
	WouldDrop  Count  `json:"would_drop,omitzero"`
	WouldDelay Count  `json:"would_delay,omitzero"`
	Marked     uint64 `json:"marked_packets"` // with ECN
}

// Plus returns the sum of two sets of counters.
func (c Counters) Plus(other Counters) Counters {
	return Counters{
		Passed: c.Passed.Plus(other.Passed), Delayed: c.Delayed.Plus(other.Delayed), Dropped: c.Dropped.Plus(other.Dropped),
		WouldDrop: c.WouldDrop.Plus(other.WouldDrop), WouldDelay: c.WouldDelay.Plus(other.WouldDelay),
		HandedBack: c.HandedBack.Plus(other.HandedBack), Marked: c.Marked + other.Marked,
	}
}

// Lost returns what was dropped for good.
func (c Counters) Lost() Count { return c.Dropped.Minus(c.HandedBack) }

func decodeCount(raw bpf.NettbCount) Count { return Count{raw.Packets, raw.Bytes} }

func decodeCounters(raw *bpf.NettbCounters) Counters {
	return Counters{
		Passed: decodeCount(raw.Passed), Delayed: decodeCount(raw.Delayed), Dropped: decodeCount(raw.Dropped),
		WouldDrop: decodeCount(raw.WouldDrop), WouldDelay: decodeCount(raw.WouldDelay), Marked: raw.Marked,
	}
}

// Totals is the counters of a target or of a rule.
type Totals struct {
	Counters
	// Debt is how long the shared bucket needs to get back to any credit: a shaper's queue delay.
	Debt time.Duration
	// FlowsCreated counts the entries ever made in the flow table. Only the target's has it.
	FlowsCreated uint64
	// ShareBacklog is what its share has waiting, as time at the target's rate. It may be out of
	// date by as much as it exceeds the target's Debt.
	ShareBacklog time.Duration

	offered uint64
}

// Total returns the counters of the whole target, its rules included.
func (s *Set) Total() (Totals, error) {
	common, err := s.common()
	if err != nil {
		return Totals{}, fmt.Errorf("read the target's bucket: %w", err)
	}
	return s.totals(bpf.NettbMapTotals, 0, &common.Target)
}

// Rule returns the counters of the rule in a slot.
func (s *Set) Rule(slot uint32) (Totals, error) {
	shared, err := s.ruleBucket(slot)
	if err != nil {
		return Totals{}, fmt.Errorf("read a rule's bucket: %w", err)
	}
	return s.totals(bpf.NettbMapRuleTotals, slot, &shared)
}

// TotalsAt is Rule, or Total for slot 0, with the kernel's id of the map that they are in. The counters
// only grow while that id stays the same and the slot keeps its rule.
func (s *Set) TotalsAt(slot uint32) (Totals, ebpf.MapID, error) {
	name := bpf.NettbMapTotals
	if slot != 0 {
		name = bpf.NettbMapRuleTotals
	}
	info, err := s.maps[name].Info()
	if err != nil {
		return Totals{}, 0, fmt.Errorf("read counters: %w", err)
	}
	id, _ := info.ID()
	totals, err := s.totals(name, slot, new(bpf.NettbSharedBucket))
	return totals, id, err
}

func (s *Set) totals(name string, key uint32, shared *bpf.NettbSharedBucket) (Totals, error) {
	var perCPU []bpf.NettbCpuTotals
	if err := s.maps[name].Lookup(key, &perCPU); err != nil {
		return Totals{}, fmt.Errorf("read counters: %w", err)
	}
	totals := Totals{Debt: debtAt(&shared.Clock, Now()), ShareBacklog: time.Duration(max(shared.Share.Owed, 0) >> tickBits), offered: shared.Share.Offered}
	totals.HandedBack = decodeCount(shared.HandedBack)
	for i := range perCPU {
		totals.Counters = totals.Plus(decodeCounters(&perCPU[i].Counters))
		totals.FlowsCreated += perCPU[i].FlowsCreated
	}
	return totals, nil
}

// debtAt reads a clock as the program does. One that has been idle for over 417 days seems to be
// far ahead, and owes nothing.
func debtAt(clock *bpf.NettbClock, now time.Duration) time.Duration {
	debt := clock.EmptyAt - uint64(now)<<tickBits
	if clock.Unit == 0 || debt > 1<<bpf.NettbScaleDEBT_BITS {
		return 0
	}
	return time.Duration(debt >> tickBits)
}
