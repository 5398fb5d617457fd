// Package table keeps the subscribers of one file while limits name it. The kernel's table has
// their plans, addresses and counts; a name index in the state folder has their names; and a file in the
// data folder carries the counts across a reboot.
//
// A writer changes the name index and then the table, a subscriber at a time. If it is killed, the table's
// state says so, and the next writer makes the table agree with the name index.
package table

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/nettb/nettb/maps"
)

// The names of a table's pins, name index and saved counts are this prefix and a digest of its file's path.
const namePrefix = "subscribers-"

// Table is the subscribers of one file. The methods that change it need the writers' lock.
type Table struct {
	home Home
	name string
}

// Home is where the tables of one state folder are.
type Home struct {
	// Dir is the state folder, and Pins the top of its bpffs.
	Dir, Pins string
	Trials    TrialShelf
	Keeper    Keeper
	Plans     PlanKeeper
}

// Keeper has what a table needs from beyond the state folder.
type Keeper interface {
	// Calendar returns the one that quotas follow.
	Calendar() (maps.Calendar, error)
	// SavedCounts returns what was saved of a table, or else the time at which that was found lost.
	SavedCounts(Table) (saved []Counts, lost time.Time)
	// SaveShards saves some of the counts, and gives each quota that has a new window its use in that.
	SaveShards(t Table, c *Counting, isDue func(shard int) bool) error
}

// changing guards the tables, as one writer changes several limits at once.
var changing sync.Mutex

// Of returns the table of a file, by its absolute path. It touches nothing yet.
func (h Home) Of(file string) Table {
	return Table{h, fmt.Sprintf("%s%.8x", namePrefix, sha256.Sum256([]byte(file)))}
}

// All lists the tables that the kernel holds.
func (h Home) All() (all []Table, err error) {
	pinned, err := os.ReadDir(h.Pins)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	for _, pin := range pinned {
		if name := pin.Name(); strings.HasPrefix(name, namePrefix) {
			all = append(all, Table{h, name})
		}
	}
	return all, err
}

// Name tells the table from the others of its home.
func (t Table) Name() string { return t.name }

// Sibling returns the table of a name in the same home.
func (t Table) Sibling(name string) Table { return Table{t.home, name} }

func (t Table) pins() string { return filepath.Join(t.home.Pins, t.name) }

func (t Table) index() *nameIndex { return &nameIndex{dir: filepath.Join(t.home.Dir, t.name+"-1")} }

// Open opens the kernel's table, and makes an empty one if need be.
func (t Table) Open() (*maps.SubscriberTable, error) {
	changing.Lock()
	defer changing.Unlock()
	table, err := maps.OpenSubscriberTable(t.pins())
	if !errors.Is(err, os.ErrNotExist) {
		return table, err
	}
	if err := os.RemoveAll(t.index().dir); err != nil {
		return nil, err
	}
	if table, err = maps.NewSubscriberTable(); err != nil {
		return nil, err
	}
	if err := table.Pin(t.pins()); err != nil {
		return nil, errors.Join(err, table.Close())
	}
	return table, nil
}

// Summary is what can be known of a table at once, however large it is.
type Summary struct {
	maps.TableHead
	Note
	// Table is the kernel's id of its table.
	Table uint32
}

// Summary fails with os.ErrNotExist if the table or the name index is gone.
func (t Table) Summary() (summary Summary, err error) {
	err = t.with(func(v *view) error {
		summary.TableHead, summary.Note = v.head, v.note
		if _, err := os.Stat(v.index.dir); err != nil && v.head.State != maps.TableNew {
			return err
		}
		summary.Table, err = v.kernel.ID()
		return err
	})
	return summary, err
}

// Drop removes the table and the name index. Saved counts stay.
func (t Table) Drop() error {
	if err := errors.Join(t.writeTrials(nil), os.RemoveAll(t.index().dir)); err != nil {
		return err
	}
	return os.RemoveAll(t.pins())
}

// view is a table that is open.
type view struct {
	kernel *maps.SubscriberTable
	head   maps.TableHead
	index  *nameIndex
	now    maps.Date
	note   Note
	// These two are as the note had them before the change.
	knewFile, wasUnsaved bool
}

func (t Table) with(work func(*view) error) (err error) {
	v := &view{index: t.index(), now: maps.Date{Moment: maps.ThisMoment()}}
	if v.kernel, err = maps.OpenSubscriberTable(t.pins()); err != nil {
		return err
	}
	defer v.kernel.Close()
	if v.head, err = v.kernel.Head(); err != nil {
		return err
	}
	if v.note, err = v.index.readNote(); err != nil {
		return err
	}
	// An earlier release wrote no note, and saved no plans.
	if v.note.Version == 0 && v.head.State != maps.TableNew {
		v.note.KnowsFile, v.note.IsUnsaved = v.head.Edits == 0, true
	}
	v.knewFile, v.wasUnsaved = v.note.KnowsFile, v.note.IsUnsaved
	return work(v)
}

// withCalendar is with, for work that reads or sets a quota.
func (t Table) withCalendar(work func(*view) error) error {
	return t.with(func(v *view) (err error) {
		if v.now.Calendar, err = t.home.Keeper.Calendar(); err != nil {
			return err
		}
		return work(v)
	})
}
