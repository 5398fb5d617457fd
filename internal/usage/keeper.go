// Package usage keeps counts by name. The kernel counts in a table that is pinned in the
// state folder, and a file in the data folder carries the counts across a reboot. Neither exists
// until a limit has a quota. Whatever becomes of the file, the kernel goes on counting.
package usage

import (
	"cmp"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/nettb/nettb/maps"
)

// Keeper keeps the usage of one state folder. Only Read and IsInUse may go without the writers' lock.
type Keeper struct{ pins, namedDir string }

// DefaultDir is the data folder unless another is named.
const DefaultDir = "/var/lib/nettb"

// changing guards the table, as one writer changes several limits at once.
var changing sync.Mutex

// NewKeeper takes the top of a state folder's bpffs, and the data folder if one was named. It
// touches nothing yet.
func NewKeeper(bpffs, dataDir string) Keeper {
	return Keeper{pins: filepath.Join(bpffs, "usage"), namedDir: dataDir}
}

// Dir is the data folder. The table has a link to the one that it was made with, so that a writer
// which names none, such as the CNI plugin, saves to the same place.
func (k Keeper) Dir() string {
	linked, _ := os.Readlink(k.link())
	return cmp.Or(k.namedDir, linked, DefaultDir)
}

func (k Keeper) link() string { return filepath.Join(k.pins, "data") }

// File is the path of the usage file.
func (k Keeper) File() string { return filepath.Join(k.Dir(), "usage") }

func (k Keeper) pin(table *maps.QuotaTable) error {
	dir, err := filepath.Abs(k.Dir())
	if err == nil {
		err = table.Pin(k.pins)
	}
	if err != nil {
		return err
	}
	return os.Symlink(dir, k.link())
}

// IsInUse reports whether the kernel counts for any quota.
func (k Keeper) IsInUse() bool {
	_, err := os.Stat(k.pins)
	return err == nil
}

// Open opens the kernel's table, and makes it if need be. It brings the calendar up to date with
// the local time zone.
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
	if common.Calendar, common.WallOffset = calendarFor(now.Wall), now.WallOffset; err == nil {
		err = table.SetCommon(common)
	}
	if err == nil && isNew {
		err = k.pin(table)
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
		return earliestToday.Local()
	}
	return now
}

func calendarFor(now time.Time) maps.Calendar { return maps.NewCalendar(today(now)) }

// view is the usage at one moment. Its table is nil if the kernel has none.
type view struct {
	maps.Common
	table *maps.QuotaTable
	now   maps.Moment
	file  func() (File, error)
}

func (k Keeper) with(work func(*view) error) error {
	v := &view{now: maps.ThisMoment(), file: sync.OnceValues(func() (File, error) { return ReadFile(k.File()) })}
	table, err := maps.OpenQuotaTable(k.pins)
	if errors.Is(err, os.ErrNotExist) {
		v.Calendar = calendarFor(v.now.Wall)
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

// stored returns the kernel's count of that name, or else the file's. If neither has one, the
// error is os.ErrNotExist.
func (v *view) stored(name string) (_ maps.QuotaCount, isInKernel bool, _ error) {
	if v.table != nil {
		if count, err := v.table.Count(name, v.now); !errors.Is(err, os.ErrNotExist) {
			return count, true, err
		}
	}
	file, _ := v.file() // a new count says that its past is unknown
	if i := slices.IndexFunc(file.Quotas, func(count maps.QuotaCount) bool { return count.Name == name }); i >= 0 {
		return file.Quotas[i], false, nil
	}
	return maps.QuotaCount{}, false, os.ErrNotExist
}

// count returns a quota's stored count, or else a new one. IsInForce says that the kernel counts in
// that very count.
func (v *view) count(quota maps.Quota) (_ maps.QuotaCount, isInForce bool, _ error) {
	window, now := maps.WindowOf(quota.Quota), v.now.Wall
	if count, isInKernel, err := v.stored(quota.Name); err == nil {
		return count.In(window, now, v.Calendar), isInKernel && count.Window == window, nil
	} else if !errors.Is(err, os.ErrNotExist) {
		return count, false, err
	}
	file, err := v.file()
	count := maps.NewQuotaCount(quota.Name, window, now, v.Calendar)
	if err != nil {
		count.Lost = now
	} else if !file.Lost.IsZero() {
		// The lost file may have held this count, which matters until the window of that time is over.
		then := maps.NewQuotaCount(quota.Name, window, file.Lost, v.Calendar)
		then.Lost = file.Lost
		count.Lost = then.At(now, v.Calendar).Lost
	}
	return count, false, nil
}

// Calendar returns the one that the kernel follows, or would.
func (k Keeper) Calendar() (calendar maps.Calendar, err error) {
	err = k.with(func(v *view) error {
		calendar = v.Calendar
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
		reading.SaveError = v.SaveError
		for _, quota := range quotas {
			count, isInForce, err := v.count(quota)
			if err != nil {
				return err
			}
			reading.Counts, reading.IsAstray = append(reading.Counts, count), reading.IsAstray || !isInForce
		}
		if v.table != nil {
			reading.Table, err = v.table.ID()
		}
		return err
	})
	return reading, err
}

// Provide gives each quota a count in the kernel, after Open. Previous are the limit's quotas so far.
func (k Keeper) Provide(quotas, previous []maps.Quota) error {
	changing.Lock()
	defer changing.Unlock()
	return k.with(func(v *view) error {
		for _, quota := range quotas {
			isNew := !slices.ContainsFunc(previous, func(old maps.Quota) bool { return old.Name == quota.Name })
			if err := v.provide(quota, isNew); err != nil {
				return err
			}
		}
		return nil
	})
}

// provide lets a quota that is new to its limit or to the kernel go on from a counterpart, as
// quota-both may have changed, also over a clear or a reboot.
func (v *view) provide(quota maps.Quota, isNew bool) error {
	source := quota
	if _, isInKernel, _ := v.stored(quota.Name); isNew || !isInKernel {
		source.Name = v.lastCounted(append([]string{quota.Name}, quota.Counterparts[:]...))
	}
	count, isInForce, err := v.count(source)
	if err != nil || isInForce && source == quota {
		return err
	}
	count.Name = quota.Name
	return v.put(count)
}

// lastCounted picks the count that was last in the kernel, and of several the fullest. If none is
// stored, it picks the first.
func (v *view) lastCounted(names []string) string {
	best, bestAt, bestUsed := names[0], int64(math.MinInt64), uint64(0)
	for _, name := range names {
		count, isInKernel, err := v.stored(name)
		if err != nil {
			continue
		}
		at, used := count.Read.UnixNano(), count.At(v.now.Wall, v.Calendar).Used()
		if isInKernel {
			at = math.MaxInt64
		}
		if at > bestAt || at == bestAt && used > bestUsed {
			best, bestAt, bestUsed = name, at, used
		}
	}
	return best
}

func (v *view) put(count maps.QuotaCount) error {
	if v.table == nil {
		return errors.New("the pins of the quotas' usage are gone; try again")
	}
	return v.table.Put(count, v.now)
}

// Enter puts a reading in place of a quota's own count.
func (k Keeper) Enter(quota maps.Quota, used uint64) error {
	table, err := k.Open()
	if err != nil {
		return err
	}
	defer table.Close()
	return k.with(func(v *view) error {
		count, _, err := v.count(quota)
		if err != nil {
			return err
		}
		return v.put(count.Reading(used))
	})
}
