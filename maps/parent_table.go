package maps

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// parentLayouts is as layouts, for a ParentTable's maps.
var parentLayouts = map[string]int{bpf.NettbMapParentRows: 1, bpf.NettbMapParentPages: 1}

// A parent counts as full for this long after a packet has found it without credit.
const fullFor = time.Second

// ParentTable holds the sites and the groups of all limits: their rates, buckets and counters. Each is
// there once, however many limits spend it. It is for one goroutine.
type ParentTable struct {
	maps map[string]*ebpf.Map
	pages[bpf.NettbParent]
}

// Tree names some parents that are replaced together: one side of a file of sites, or a group's limit.
type Tree uint64

// SiteTrees returns the tree of each side of a file, by its absolute path.
func SiteTrees(file string) map[policy.SubscriberSide]Tree {
	return map[policy.SubscriberSide]Tree{
		policy.SubscriberSrc: Tree(quotaKey("sites up "+file) | 1), policy.SubscriberDst: Tree(quotaKey("sites down "+file) | 1),
	}
}

// GroupTree returns the tree of a group's limit. Its one parent has no name.
func GroupTree(name string, direction policy.Direction) Tree {
	return Tree(quotaKey("group "+direction.String()+" "+name) | 1)
}

func (t Tree) key(name string) uint64 { return uint64(t) + siteDigest(policy.SiteName(name)) }

// wholeKey is that of an entry with no row, which is there while the tree is whole. No name has it.
func (t Tree) wholeKey() uint64 { return uint64(t) + 2 }

// Parent is the settings of a site on one side, or of a group's limit.
type Parent struct {
	// Above is the name of its own parent, if it has one.
	Name, Above string
	// With no rate it only counts.
	Bucket policy.Bucket
	// Quota is only for a group.
	Quota Quota
}

// ParentState is a parent as the kernel has it. Of its settings, that knows the names and the rate.
type ParentState struct {
	Parent
	Totals
	// Holds says that it has a rate, or a quota that blocks or slows.
	Holds bool
	// IsFull says that it has held packets back within the last second.
	IsFull bool
	// Began is when its counters were zero, on the clock of Now.
	Began time.Duration
}

// NewParentTable makes an empty table.
func NewParentTable() (*ParentTable, error) {
	compiled, err := embedded()
	if err != nil {
		return nil, err
	}
	return parentTableOf(func(name string) (*ebpf.Map, error) { return ebpf.NewMap(compiled.spec.Maps[name]) })
}

// OpenParentTable opens what Pin left in dir. The error is os.ErrNotExist only if a pin is missing.
func OpenParentTable(dir string) (*ParentTable, error) {
	t, err := parentTableOf(func(name string) (*ebpf.Map, error) {
		return ebpf.LoadPinnedMap(filepath.Join(dir, pinName(name, parentLayouts[name])), nil)
	})
	if err == nil {
		t.dir = dir
	}
	return t, err
}

func parentTableOf(open func(name string) (*ebpf.Map, error)) (*ParentTable, error) {
	opened, err := openEach(parentLayouts, open)
	if err != nil {
		return nil, err
	}
	return &ParentTable{opened, pagesOf[bpf.NettbParent](opened[bpf.NettbMapParentPages], "parents")}, nil
}

// Pin makes a new table last in dir, a folder on a bpffs, in place of anything there.
func (t *ParentTable) Pin(dir string) error {
	t.dir = dir
	return (&Set{maps: t.maps, layouts: parentLayouts}).Pin(dir)
}

// Close releases the maps. Those that are pinned or in use by a program stay.
func (t *ParentTable) Close() error { return errors.Join((&Set{maps: t.maps}).Close(), t.unmap()) }

// ID is the kernel's id of the table.
func (t *ParentTable) ID() (uint32, error) { return idOf(t.maps[bpf.NettbMapParentRows]) }

func (t *ParentTable) entries() (map[uint64]bpf.NettbParentEntry, error) {
	all := map[uint64]bpf.NettbParentEntry{}
	return all, eachBatch(t.maps[bpf.NettbMapParentRows], func(keys []uint64, entries []bpf.NettbParentEntry) error {
		for i, key := range keys {
			all[key] = entries[i]
		}
		return nil
	})
}

// Replace makes a tree these parents, of which each comes after the one above it. One that stays keeps
// its bucket and its counters. If it is killed, every name still leads to a row, but the tree is not whole.
func (t *ParentTable) Replace(tree Tree, parents []Parent) error {
	entries, err := t.entries()
	if err != nil {
		return fmt.Errorf("read the sites and groups: %w", err)
	}
	isTaken, rows := map[Row]bool{0: true}, make(map[string]Row, len(parents))
	for _, entry := range entries {
		isTaken[Row(entry.Row)] = true
	}
	var free Row
	for _, parent := range parents {
		entry, isThere := entries[tree.key(parent.Name)]
		if rows[parent.Name] = Row(entry.Row); !isThere {
			for isTaken[free] {
				free++
			}
			rows[parent.Name], isTaken[free] = free, true
		}
	}
	if free >= Row(bpf.NettbParentScaleMOST_PARENTS) {
		return fmt.Errorf("there are %d sites and groups, with each direction counted, which is the most: clear some", len(entries))
	} else if err := t.addPages(t.missingPages(free)); err != nil {
		return err
	}
	index := t.maps[bpf.NettbMapParentRows]
	if err := index.Delete(tree.wholeKey()); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return fmt.Errorf("write a site or a group: %w", err)
	}
	delete(entries, tree.wholeKey())
	for _, parent := range parents {
		key, above := tree.key(parent.Name), Row(0)
		if parent.Above != "" {
			above = rows[parent.Above]
		}
		if err := t.put(tree, parent, rows[parent.Name], above, entries[key]); err != nil {
			return fmt.Errorf("write a site or a group: %w", err)
		}
		delete(entries, key)
	}
	if err := t.deleteWhere(entries, func(of Tree) bool { return of == tree }); err != nil {
		return err
	}
	return index.Put(tree.wholeKey(), &bpf.NettbParentEntry{Tree: uint64(tree)})
}

// IsWhole reports whether the tree is there, as a Replace has left it.
func (t *ParentTable) IsWhole(tree Tree) bool {
	return t.maps[bpf.NettbMapParentRows].Lookup(tree.wholeKey(), new(bpf.NettbParentEntry)) == nil
}

// put writes the row before the entry that leads to it. The old entry is zero for a new parent.
func (t *ParentTable) put(tree Tree, parent Parent, number, above Row, old bpf.NettbParentEntry) error {
	row, err := t.row(number)
	if err != nil {
		return err
	}
	entry := bpf.NettbParentEntry{Row: uint32(number), Tree: uint64(tree), PerSecond: parent.Bucket.Rate.PerSecond, BeganNs: old.BeganNs}
	if copy(entry.Name[:], parent.Name); old.Row == 0 {
		*row, entry.BeganNs = bpf.NettbParent{}, uint64(Now())
	}
	slowed := policy.ResolveOutside(policy.Bucket{Rate: parent.Quota.Over.Rate()})
	storeWords(&row.Slowed, encodeBucket(slowed))
	storeWords(&row.Quota, parent.Quota.encode(slowed, bpf.NettbOverOVER_TARGET_SLOWS))
	storeWords(&row.Bucket, encodeBucket(policy.ResolveOutside(parent.Bucket)))
	if atomic.StoreUint64(&row.Above, uint64(above)); entry == old {
		return nil
	}
	return t.maps[bpf.NettbMapParentRows].Put(tree.key(parent.Name), &entry)
}

// storeWords writes what packets are reading. It goes backwards, as a first word turns the rest on.
func storeWords[T bpf.NettbBucket | bpf.NettbQuota](to *T, from T) {
	count := unsafe.Sizeof(from) / unsafe.Sizeof(uint64(0))
	old := unsafe.Slice((*uint64)(unsafe.Pointer(to)), count)
	for i, word := range slices.Backward(unsafe.Slice((*uint64)(unsafe.Pointer(&from)), count)) {
		atomic.StoreUint64(&old[i], word)
	}
}

// KeepOnly removes all other trees.
func (t *ParentTable) KeepOnly(trees map[Tree]bool) error {
	entries, err := t.entries()
	return cmp.Or(err, t.deleteWhere(entries, func(of Tree) bool { return !trees[of] }))
}

func (t *ParentTable) deleteWhere(entries map[uint64]bpf.NettbParentEntry, goes func(Tree) bool) error {
	for key, entry := range entries {
		if !goes(Tree(entry.Tree)) {
			continue
		}
		if err := t.maps[bpf.NettbMapParentRows].Delete(key); err != nil {
			return fmt.Errorf("remove a site or a group: %w", err)
		}
	}
	return nil
}

// Read returns a tree's parents. Each is followed by those below it, and they go by name.
func (t *ParentTable) Read(tree Tree) ([]ParentState, error) {
	entries, err := t.entries()
	if err != nil {
		return nil, fmt.Errorf("read the sites and groups: %w", err)
	}
	type found struct {
		ParentState
		row Row
	}
	below := map[Row][]found{}
	for _, entry := range entries {
		if Tree(entry.Tree) != tree || entry.Row == 0 {
			continue
		}
		state, above, err := t.stateOf(&entry)
		if err != nil {
			return nil, err
		}
		below[above] = append(below[above], found{state, Row(entry.Row)})
	}
	var states []ParentState
	var list func(above found)
	list = func(above found) {
		level := below[above.row]
		slices.SortFunc(level, func(a, b found) int { return strings.Compare(a.Name, b.Name) })
		for _, one := range level {
			one.Above = above.Name
			states = append(states, one.ParentState)
			list(one)
		}
	}
	list(found{})
	return states, nil
}

// Find reads one parent, without its Above. It returns nil if there is none.
func (t *ParentTable) Find(tree Tree, name string) (*ParentState, error) {
	var entry bpf.NettbParentEntry
	if err := t.maps[bpf.NettbMapParentRows].Lookup(tree.key(name), &entry); errors.Is(err, ebpf.ErrKeyNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read a site or a group: %w", err)
	}
	state, _, err := t.stateOf(&entry)
	return &state, err
}

func (t *ParentTable) stateOf(entry *bpf.NettbParentEntry) (state ParentState, above Row, err error) {
	row, err := t.row(Row(entry.Row))
	if err != nil {
		return state, 0, err
	}
	state.Name, state.Began = unix.ByteSliceToString(entry.Name[:]), time.Duration(entry.BeganNs)
	state.Bucket.Rate = policy.Rate{PerSecond: entry.PerSecond, Packets: row.Bucket.PerPacket != 0}
	state.Holds = entry.PerSecond != 0 || row.Quota.Over != 0
	state.Counters, state.Debt = decodeCounters(&row.Counters), debtAt(&row.Clock, Now())
	state.HandedBack = decodeCount(row.HandedBack)
	state.IsFull = row.FullNs != 0 && Now()-time.Duration(row.FullNs) < fullFor
	return state, Row(row.Above), nil
}
