package replay

import (
	"time"

	"github.com/nettb/nettb/maps"
)

const (
	narrowestSlot = 10 * time.Microsecond
	mostSlots     = 500
	// A plot of few packets gets wider slots, or it would show only single packets.
	leastSlots, leastPacketsPerSlot = 40, 10
)

// A Timeline adds up traffic in a bounded number of slots, which widen as time goes on.
// Its zero value is ready to use.
type Timeline struct {
	widenings int
	width     time.Duration
	slots     []slot
	packets   int
}

type slot struct{ offered, passed maps.Count }

// Add counts a packet as offered when it arrives, and as passed when it leaves.
func (t *Timeline) Add(packet Packet) {
	t.packets++
	arrival := t.slotAt(packet.At)
	arrival.offered = arrival.offered.Plus(packet.Wire)
	if !packet.Dropped {
		departure := t.slotAt(packet.At + packet.Delay)
		departure.passed = departure.passed.Plus(packet.Wire)
	}
}

func (t *Timeline) slotAt(at time.Duration) *slot {
	t.width = max(t.width, narrowestSlot)
	for at/t.width >= mostSlots {
		t.widen()
	}
	for len(t.slots) <= int(at/t.width) {
		t.slots = append(t.slots, slot{})
	}
	return &t.slots[at/t.width]
}

// widen merges slots by 2 and by 5 in turn, which keeps their width a round number.
func (t *Timeline) widen() {
	factor := []int{2, 5}[t.widenings%2]
	merged := make([]slot, (len(t.slots)+factor-1)/factor)
	for i, s := range t.slots {
		into := &merged[i/factor]
		into.offered, into.passed = into.offered.Plus(s.offered), into.passed.Plus(s.passed)
	}
	t.slots, t.width, t.widenings = merged, t.width*time.Duration(factor), t.widenings+1
}

func (t *Timeline) smooth() {
	t.slotAt(0)
	for len(t.slots) > max(leastSlots, t.packets/leastPacketsPerSlot) {
		t.widen()
	}
}
