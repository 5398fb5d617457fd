// Package roster keeps the subscribers of one file while limits name it. The kernel's table has
// their plans, addresses and counts; a book in the state folder has their names; and a file in the
// data folder carries the counts across a reboot.
//
// A writer changes the book and then the table, a subscriber at a time. If it is killed, the table's
// state says so, and the next writer makes the table agree with the book.
package roster

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/ledger"
	"github.com/nettb/nettb/maps"
)

// The names of a roster's pins, book and saved counts are this prefix and a digest of its file's path.
const namePrefix = "subscribers-"

// Roster is the subscribers of one file. The methods that change it need the writers' lock.
type Roster struct {
	store record.Store
	name  string
}

// changing guards the rosters, as one writer changes several limits at once.
var changing sync.Mutex

// Of returns the roster of a file, by its absolute path. It touches nothing yet.
func Of(store record.Store, file string) Roster {
	return Roster{store, fmt.Sprintf("%s%.8x", namePrefix, sha256.Sum256([]byte(file)))}
}

// All lists the rosters that the kernel holds.
func All(store record.Store) (all []Roster, err error) {
	pinned, err := store.Pinned()
	for _, name := range pinned {
		if strings.HasPrefix(name, namePrefix) {
			all = append(all, Roster{store, name})
		}
	}
	return all, err
}

func (r Roster) pins() string { return r.store.Pins(r.name) }

func (r Roster) book() *book { return &book{dir: filepath.Join(string(r.store.Dir), r.name+"-1")} }

// Open opens the kernel's table, and makes an empty one if need be.
func (r Roster) Open() (*maps.SubscriberTable, error) {
	changing.Lock()
	defer changing.Unlock()
	table, err := maps.OpenSubscriberTable(r.pins())
	if !errors.Is(err, os.ErrNotExist) {
		return table, err
	}
	if err := os.RemoveAll(r.book().dir); err != nil {
		return nil, err
	}
	if table, err = maps.NewSubscriberTable(); err != nil {
		return nil, err
	}
	if err := table.Pin(r.pins()); err != nil {
		return nil, errors.Join(err, table.Close())
	}
	return table, nil
}

// Summary is what can be known of a roster at once, however large it is.
type Summary struct {
	maps.TableHead
	// Table is the kernel's id of its table.
	Table uint32
}

// Summary fails with os.ErrNotExist if the table or the book is gone.
func (r Roster) Summary() (summary Summary, err error) {
	err = r.with(func(v *view) error {
		summary.TableHead = v.head
		if _, err := os.Stat(v.book.dir); err != nil && v.head.State != maps.TableNew {
			return err
		}
		summary.Table, err = v.table.ID()
		return err
	})
	return summary, err
}

// Drop removes the table and the book. Saved counts stay.
func (r Roster) Drop() error {
	if err := errors.Join(r.EndTrial(), os.RemoveAll(r.book().dir)); err != nil {
		return err
	}
	return os.RemoveAll(r.pins())
}

// view is a roster that is open.
type view struct {
	table *maps.SubscriberTable
	head  maps.TableHead
	book  *book
	now   maps.Date
}

func (r Roster) with(work func(*view) error) (err error) {
	v := &view{book: r.book(), now: maps.Date{Moment: maps.ThisMoment()}}
	if v.table, err = maps.OpenSubscriberTable(r.pins()); err != nil {
		return err
	}
	defer v.table.Close()
	if v.head, err = v.table.Head(); err != nil {
		return err
	}
	return work(v)
}

// withCalendar is with, for work that reads or sets a quota.
func (r Roster) withCalendar(work func(*view) error) error {
	return r.with(func(v *view) (err error) {
		if v.now.Calendar, err = ledger.Of(r.store).Calendar(); err != nil {
			return err
		}
		return work(v)
	})
}
