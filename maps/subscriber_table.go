package maps

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
)

// subscriberLayouts is as layouts, for a SubscriberTable's maps.
var subscriberLayouts = map[string]int{bpf.NettbMapSubscriberHead: 1, bpf.NettbMapSubscriberOwners: 1, bpf.NettbMapSubscriberPages: 1}

const (
	mostPages = uint32(bpf.NettbSubscriberScaleMOST_PAGES)
	rowBytes  = int(unsafe.Sizeof(bpf.NettbSubscriber{}))
	// An address takes up to two nodes of the trie.
	addressBytes = 2 * 72
)

// Row numbers a subscriber's row, or a parent's, from 1.
type Row uint32

// SubscriberTable is the kernel's side of one file of subscribers: a row for each, and the row of
// each address. It knows no names, and is for one goroutine.
type SubscriberTable struct {
	maps map[string]*ebpf.Map
	pages[bpf.NettbSubscriber]
	// boosts is nil until it is needed, and copied has the pages that CopyCounts has opened.
	boosts *ebpf.Map
	copied map[uint32]*ebpf.Map
}

// TableState says whether a writer has finished with a SubscriberTable.
type TableState uint32

// The states. A writer that is killed leaves one of the last two.
const (
	TableNew TableState = iota
	TableReady
	TableEditing
	TableLoading
)

// TableHead is what a SubscriberTable keeps for its writers.
type TableHead struct {
	State   TableState
	LastRow Row
	// Names includes those that were removed, and Edits counts the changes by hand since the last load.
	Names, Subscribers, Edits uint32
	// Lost, if set, is when the counts began anew because the saved ones could not be read.
	Lost time.Time
}

// RowBytes is the memory of the table's pages, which no program names.
func (h TableHead) RowBytes() uint64 {
	if h.State == TableNew {
		return 0
	}
	return (uint64(h.LastRow)/uint64(pageRows) + 1) * uint64(pageRows) * uint64(rowBytes)
}

// NewSubscriberTable makes an empty table.
func NewSubscriberTable() (*SubscriberTable, error) {
	compiled, err := embedded()
	if err != nil {
		return nil, err
	}
	return subscriberTableOf(func(name string) (*ebpf.Map, error) { return ebpf.NewMap(compiled.spec.Maps[name]) })
}

// OpenSubscriberTable opens what Pin left in dir. The error is os.ErrNotExist only if a pin is missing.
func OpenSubscriberTable(dir string) (*SubscriberTable, error) {
	t, err := subscriberTableOf(func(name string) (*ebpf.Map, error) {
		return ebpf.LoadPinnedMap(filepath.Join(dir, pinName(name, subscriberLayouts[name])), nil)
	})
	if err != nil {
		return nil, err
	}
	t.dir = dir
	head, err := t.Head()
	for page := uint32(0); err == nil && head.LastRow > 0 && page <= uint32(head.LastRow)/pageRows; page++ {
		_, err = os.Stat(t.pagePin(page))
	}
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func subscriberTableOf(open func(name string) (*ebpf.Map, error)) (*SubscriberTable, error) {
	opened, err := openEach(subscriberLayouts, open)
	if err != nil {
		return nil, err
	}
	rows := pagesOf[bpf.NettbSubscriber](opened[bpf.NettbMapSubscriberPages], "subscribers")
	return &SubscriberTable{maps: opened, pages: rows, copied: map[uint32]*ebpf.Map{}}, nil
}

// Pin makes a new table last in dir, a folder on a bpffs, in place of anything there.
func (t *SubscriberTable) Pin(dir string) error {
	t.dir = dir
	return (&Set{maps: t.maps, layouts: subscriberLayouts}).Pin(dir)
}

// Close releases the maps. Those that are pinned or in use by a program stay.
func (t *SubscriberTable) Close() error {
	err := errors.Join((&Set{maps: t.maps}).Close(), t.boosts.Close())
	for _, page := range t.copied {
		err = errors.Join(err, page.Close())
	}
	return errors.Join(err, t.unmap())
}

// ID is the kernel's id of the table.
func (t *SubscriberTable) ID() (uint32, error) { return idOf(t.maps[bpf.NettbMapSubscriberHead]) }

// Head reads what SetHead has written.
func (t *SubscriberTable) Head() (TableHead, error) {
	var raw bpf.NettbSubscriberHead
	if err := t.maps[bpf.NettbMapSubscriberHead].Lookup(uint32(0), &raw); err != nil {
		return TableHead{}, fmt.Errorf("read the subscribers: %w", err)
	}
	return TableHead{
		TableState(raw.State), Row(raw.LastRow), raw.Names, raw.Subscribers, raw.Edits, FromUnixNano(raw.LostNs),
	}, nil
}

// SetHead writes the head, and makes every flow look its subscriber up anew.
func (t *SubscriberTable) SetHead(head TableHead) error {
	err := t.maps[bpf.NettbMapSubscriberHead].Put(uint32(0), &bpf.NettbSubscriberHead{
		Version: rand.Uint32(), State: uint32(head.State), LastRow: uint32(head.LastRow), Names: head.Names,
		Subscribers: head.Subscribers, Edits: head.Edits, LostNs: UnixNano(head.Lost),
	})
	if err != nil {
		return fmt.Errorf("write the subscribers: %w", err)
	}
	return nil
}

// Grow makes the rows up to last, if there is memory for them and for so many more addresses.
func (t *SubscriberTable) Grow(last Row, addresses int) error {
	if uint32(last) >= mostPages*pageRows {
		return fmt.Errorf("the table has had %d names, which is the most: clear its limits, and set them with a file of another name", mostPages*pageRows-1)
	}
	missing := t.missingPages(last)
	if needed := uint64(len(missing)*int(pageRows)*rowBytes + addresses*addressBytes); needed > smallTableBytes {
		if available, err := availableMemory(); err != nil {
			return fmt.Errorf("find out how much memory there is: %w", err)
		} else if needed > available/2 {
			return fmt.Errorf("the subscribers need %d MB of kernel memory, over half of the %d MB that is available", needed/1e6, available/1e6)
		}
	}
	return t.addPages(missing)
}
