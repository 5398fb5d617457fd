package maps

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
)

const (
	tableWays   = uint32(bpf.NettbTableScaleTABLE_WAYS)
	entryLocked = uint32(bpf.NettbTableScaleENTRY_LOCKED)
	// Even a limit that keeps no flows may keep addresses.
	leastEntries = 256
)

// setsOf names the map with the sets of each table.
var setsOf = map[string]string{bpf.NettbMapFlows: bpf.NettbMapFlowSets, bpf.NettbMapAddresses: bpf.NettbMapAddressSets}

// tableEntries sizes the tables of flows and of addresses, in whole sets.
func (c Config) tableEntries() uint32 {
	return (max(c.MaxFlows, leastEntries)-1)/tableWays*tableWays + tableWays
}

type tableEntry interface {
	bpf.NettbFlow | bpf.NettbAddressEntry
}

// table is the kernel's very memory of one of the tables of bpf/table.h.
type table[E tableEntry] struct {
	sets    []bpf.NettbTableSet
	entries []E
}

// headOf returns the member with which each entry starts.
func headOf[E tableEntry](entry *E) *bpf.NettbEntry { return (*bpf.NettbEntry)(unsafe.Pointer(entry)) }

// withArray maps an array into memory while use runs. One that is not in use counts as empty.
func withArray[V any](array *ebpf.Map, protection int, use func([]V) error) error {
	if array.Flags()&unix.BPF_F_MMAPABLE == 0 {
		return use(nil)
	}
	count := int(array.MaxEntries())
	memory, err := unix.Mmap(array.FD(), 0, count*int(array.ValueSize()), protection, unix.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("map the table into memory: %w", err)
	}
	return errors.Join(use(unsafe.Slice((*V)(unsafe.Pointer(&memory[0])), count)), unix.Munmap(memory))
}

func withTable[E tableEntry](s *Set, name string, protection int, use func(table[E]) error) error {
	return withArray(s.maps[setsOf[name]], protection, func(sets []bpf.NettbTableSet) error {
		return withArray(s.maps[name], protection, func(entries []E) error { return use(table[E]{sets, entries}) })
	})
}

// eachEntry visits a copy of each entry that is in use. The copy is reused.
func eachEntry[E tableEntry](s *Set, name string, visit func(*E)) error {
	return withTable(s, name, unix.PROT_READ, func(t table[E]) error {
		copied := new(E)
		for i := range t.entries {
			if *t.tag(uint32(i)) != 0 && copyEntry(copied, &t.entries[i]) {
				visit(copied)
			}
		}
		return nil
	})
}

func (t table[E]) tag(index uint32) *uint8 { return &t.sets[index/tableWays].Tags[index%tableWays] }

// copyEntry fails if the entry is being given to another key, so a copy is never a mix of two. The
// loads are atomic so that they stay in order on arm64.
func copyEntry[E tableEntry](to, from *E) bool {
	words := func(entry *E) []uint64 {
		return unsafe.Slice((*uint64)(unsafe.Pointer(entry)), unsafe.Sizeof(*entry)/8)
	}
	owner := func() uint32 { return atomic.LoadUint32(&headOf(from).State) / entryLocked }
	before, source, copied := owner(), words(from), words(to)
	for i := range source {
		copied[i] = atomic.LoadUint64(&source[i])
	}
	isLocked := before%2 == 1
	return !isLocked && owner() == before
}

func usedIn(sets ...bpf.NettbTableSet) (used uint32) {
	for i := range sets {
		for _, tag := range sets[i].Tags {
			used += uint32(bit(tag != 0))
		}
	}
	return used
}

// put enters a copy of an entry in a table that no program uses yet. If both of its sets are full,
// the entry that is worth least is left out, and returned.
func (t table[E]) put(entry *E, worth func(*E) time.Duration) (leftOut *E) {
	starts, tag := placesOf(headOf(entry).Id, uint32(len(t.entries)))
	if usedIn(t.sets[starts[0]/tableWays]) > max(usedIn(t.sets[starts[1]/tableWays]), tableWays/2) {
		starts[0], starts[1] = starts[1], starts[0]
	}
	least, leftOut := uint32(0), entry
	for i := uint32(0); i < 2*tableWays && leftOut != nil; i++ {
		switch index := starts[i/tableWays] ^ i%tableWays; {
		case *t.tag(index) == 0:
			least, leftOut = index, nil
		case worth(&t.entries[index]) < worth(leftOut):
			least, leftOut = index, &t.entries[index]
		}
	}
	if leftOut == entry {
		return entry
	} else if leftOut != nil {
		leftOut = new(*leftOut)
	}
	t.entries[least], *t.tag(least) = *entry, tag
	headOf(&t.entries[least]).State = 0
	return leftOut
}

// empty leaves the pages of unused entries alone, as they are most of a large table.
func (t table[E]) empty() {
	for i := range t.entries {
		if *t.tag(uint32(i)) != 0 {
			t.entries[i] = *new(E)
		}
	}
	clear(t.sets)
}
