package maps

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
)

const groupingSlotBits = uint(bpf.NettbTableScaleGROUPING_SLOT_BITS)

// tableTime is table_time of bpf/table.h.
func tableTime(t time.Duration) uint32 { return uint32(t >> 20) }

// carried is what carryTable needs to know of a flow or an address.
type carried struct {
	id, seenNs uint64
	clock      bpf.NettbClock
	slot       uint32 // of the spare that would stand in for it
}

func (s *Set) carryFlows(previous *Set, seeds *flowSeeds, setup bpf.NettbSetup) error {
	leftOut, err := carryTable(s, bpf.NettbMapFlows, previous.eachFlow, func(flow *bpf.NettbFlow) carried {
		return carried{seeds.flowID(&flow.Key), flow.SeenNs, flow.Clock, slotOf(flow) * uint32(setup.HasRules)}
	})
	return errors.Join(err, s.chargeSpares(leftOut, func(spare *bpf.NettbSpare) *bpf.NettbClock { return &spare.Flow.Clock }))
}

func (s *Set) carryAddresses(previous *Set, seeds *flowSeeds) error {
	leftOut, err := carryTable(s, bpf.NettbMapAddresses, previous.eachAddress, func(own *bpf.NettbAddressEntry) carried {
		return carried{seeds.addressID(&own.Key), own.SeenNs, own.Address.Clock, own.Key.Grouping % (1 << groupingSlotBits)}
	})
	return errors.Join(err, s.chargeSpares(leftOut, func(spare *bpf.NettbSpare) *bpf.NettbClock { return &spare.Address.Clock }))
}

// carryTable fills a new table afresh. Where not all fits, those that owe most and were seen last stay,
// and the others count as turned away. It returns the deepest debt among those, by slot.
func carryTable[E tableEntry](s *Set, name string, each func(func(*E)) error, describe func(*E) carried) (map[uint32]bpf.NettbClock, error) {
	worth := func(entry *E) time.Duration {
		is := describe(entry)
		return time.Duration(is.seenNs) + debtAt(&is.clock, time.Duration(is.seenNs))
	}
	deepest := map[uint32]bpf.NettbClock{}
	return deepest, withTable(s, name, unix.PROT_READ|unix.PROT_WRITE, func(t table[E]) error {
		t.empty()
		return each(func(entry *E) {
			headOf(entry).Id = describe(entry).id
			if entry = t.put(entry, worth); entry == nil {
				return
			}
			leftOut := describe(entry)
			starts, _ := placesOf(leftOut.id, uint32(len(t.entries)))
			t.sets[starts[0]/tableWays].Refused = tableTime(Now()) | 1
			deepest[leftOut.slot] = deeper(deepest[leftOut.slot], leftOut.clock)
		})
	})
}

// deeper returns the clock that has less credit. One with no unit has not been used.
func deeper(a, b bpf.NettbClock) bpf.NettbClock {
	if a.Unit == 0 || b.Unit != 0 && int64(b.EmptyAt-a.EmptyAt) > 0 {
		return b
	}
	return a
}

// chargeSpares has the spares take on debts, so that what was left out of a table gets no new burst.
func (s *Set) chargeSpares(debts map[uint32]bpf.NettbClock, clockIn func(*bpf.NettbSpare) *bpf.NettbClock) error {
	spares := s.maps[bpf.NettbMapSpares]
	for slot, debt := range debts {
		var spare bpf.NettbSpare
		if debt.Unit == 0 || slot >= spares.MaxEntries() {
			continue
		}
		if err := spares.Lookup(slot, &spare); err != nil {
			return err
		}
		*clockIn(&spare) = deeper(*clockIn(&spare), debt)
		if err := spares.Put(slot, &spare); err != nil {
			return err
		}
	}
	return nil
}

// carrySpares copies those of the slots that both sets have.
func (s *Set) carrySpares(previous *Set) error {
	from, to := previous.maps[bpf.NettbMapSpares], s.maps[bpf.NettbMapSpares]
	if from == nil {
		return nil
	}
	return eachBatch(from, func(slots []uint32, spares []bpf.NettbSpare) error {
		if fitting := min(len(slots), int(to.MaxEntries())-int(slots[0])); fitting > 0 {
			_, err := to.BatchUpdate(slots[:fitting], spares[:fitting], nil)
			return err
		}
		return nil
	})
}
