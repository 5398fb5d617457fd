// Package usage keeps counts by name: what quotas and subscribers have used, and the history of
// all traffic. The kernel counts, and the store in the data folder carries the counts across a
// reboot. Neither exists until a limit needs it. Whatever becomes of the store, the kernel goes on.
package usage

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
)

// Keeper keeps the usage of one state folder. Only Read and IsInUse may go without the writers' lock.
type Keeper struct {
	pins, namedDir string
	scratch        scratch
}

// DefaultDir is the data folder unless another is named.
const DefaultDir = "/var/lib/nettb"

// changing guards the table, as one writer changes several limits at once.
var changing sync.Mutex

// NewKeeper takes a state folder, the top of its bpffs, and the data folder if one was named. It
// touches nothing yet.
func NewKeeper(stateDir, bpffs, dataDir string) Keeper {
	return Keeper{pins: filepath.Join(bpffs, "usage"), namedDir: dataDir, scratch: scratch(filepath.Join(stateDir, "usage"))}
}

// Dir is the data folder. The table has a link to the one that it was made with, so that a writer
// which names none, such as the CNI plugin, saves to the same place.
func (k Keeper) Dir() string {
	linked, _ := os.Readlink(k.link())
	return cmp.Or(k.namedDir, linked, DefaultDir)
}

func (k Keeper) link() string { return filepath.Join(k.pins, "data") }

// File is the path of the store.
func (k Keeper) File() string { return store.Dir(k.Dir()).File() }

// linkDir leaves a link that is there. A writer may have been killed between the table and its link.
func (k Keeper) linkDir() error {
	dir, err := filepath.Abs(k.Dir())
	if err != nil {
		return err
	}
	if err := os.Symlink(dir, k.link()); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}

// IsInUse reports whether the kernel counts for any limit.
func (k Keeper) IsInUse() bool {
	_, err := os.Stat(k.pins)
	return err == nil
}

// Open opens the kernel's table, and makes it if need be. It brings the calendar up to date with
// the time zone.
func (k Keeper) Open() (*maps.QuotaTable, error) {
	changing.Lock()
	defer changing.Unlock()
	table, err := maps.OpenQuotaTable(k.pins)
	isNew := errors.Is(err, os.ErrNotExist)
	if isNew {
		table, err = maps.NewQuotaTable()
	}
	if err != nil {
		return nil, err
	}
	now := maps.ThisMoment()
	common, err := table.Common()
	if common.Calendar, common.WallOffset = k.calendarFor(now.Wall, common.Calendar), now.WallOffset; err == nil {
		err = table.SetCommon(common)
	}
	if err == nil && isNew {
		err = table.Pin(k.pins)
	}
	if err == nil {
		err = k.linkDir()
	}
	if err != nil {
		return nil, errors.Join(err, table.Close())
	}
	return table, nil
}

// A machine with no battery starts in 1970, and its calendar must still hold once the clock is set.
var earliestToday = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

func today(now time.Time) time.Time {
	if now.Before(earliestToday) {
		return earliestToday
	}
	return now
}

// calendarFor keeps the calendar that is in force, if there is one, unless this process can tell the zone.
func (k Keeper) calendarFor(now time.Time, inForce maps.Calendar) maps.Calendar {
	zone, isKnown := k.findZone()
	if !isKnown && inForce.Covers(today(now)) {
		return inForce
	}
	return maps.NewCalendar(today(now).In(zone))
}

// view is the usage at one moment. Its table is nil if the kernel has none.
type view struct {
	maps.Common
	Keeper
	table *maps.QuotaTable
	now   maps.Moment
	// store is nil unless withStore has opened it. Unread then says if one may exist all the same.
	store    *store.Store
	isUnread bool
}

func (k Keeper) with(work func(*view) error) error {
	v := &view{Keeper: k, now: maps.ThisMoment()}
	table, err := maps.OpenQuotaTable(k.pins)
	if errors.Is(err, os.ErrNotExist) {
		v.Common.Calendar = k.calendarFor(v.now.Wall, nil)
		return work(v)
	} else if err != nil {
		return err
	}
	defer table.Close()
	if v.Common, err = table.Common(); err != nil {
		return err
	}
	v.table = table
	return work(v)
}

// withStore runs work with the store if there is one that can be read, and else without.
func (v *view) withStore(work func() error) error {
	if !v.hasSaved() {
		return work()
	}
	err := v.UseStore(func(s *store.Store) error {
		v.store = s
		return work()
	})
	if v.store, v.isUnread = nil, err != nil; err == nil {
		return nil
	}
	return work()
}

// Calendar returns the one that the kernel follows, or would.
func (k Keeper) Calendar() (calendar maps.Calendar, err error) {
	err = k.with(func(v *view) error {
		calendar = v.Common.Calendar
		return nil
	})
	return calendar, err
}

// Reading is what some quotas have used.
type Reading struct {
	// Counts has one for each quota.
	Counts []maps.QuotaCount
	// IsAstray is set if the kernel lacks one of them, or counts it in another window.
	IsAstray bool
	// Table is the kernel's id of its table, or 0 if there is none.
	Table uint32
	// SaveError is why the last attempt to save has failed, or 0.
	SaveError syscall.Errno
}

// Read returns what the quotas have used by now.
func (k Keeper) Read(quotas []maps.Quota) (reading Reading, err error) {
	err = k.with(func(v *view) error {
		reading.SaveError, reading.Counts = v.SaveError, make([]maps.QuotaCount, len(quotas))
		for i, quota := range quotas {
			count, isInForce, err := v.inForce(quota)
			if err == nil && !isInForce {
				reading.IsAstray = true
				err = v.withStore(func() (err error) {
					count, err = v.startingCount(quota.Name, maps.WindowOf(quota.Quota))
					return err
				})
			}
			if reading.Counts[i] = count; err != nil {
				return err
			}
		}
		if v.table != nil {
			reading.Table, err = v.table.ID()
		}
		return err
	})
	return reading, err
}

// inForce returns the kernel's count of a quota, if it has one in the quota's window.
func (v *view) inForce(quota maps.Quota) (maps.QuotaCount, bool, error) {
	count, isFound, err := v.inKernel(quota.Name)
	if !isFound || count.Window != maps.WindowOf(quota.Quota) {
		return count, false, err
	}
	return v.current(count), true, nil
}

func (v *view) inKernel(name string) (count maps.QuotaCount, isFound bool, err error) {
	if v.table == nil {
		return count, false, nil
	}
	if count, err = v.table.Count(name, v.now); errors.Is(err, os.ErrNotExist) {
		return count, false, nil
	}
	return count, err == nil, err
}

func (v *view) current(count maps.QuotaCount) maps.QuotaCount {
	return count.At(v.now.Wall, v.Common.Calendar)
}
