// Package ledger keeps what quotas have used. The kernel counts in a table that is pinned in the
// state folder, and a file in the data folder carries the counts across a reboot. Neither exists
// until a limit has a quota. Whatever becomes of the file, the kernel goes on counting.
package ledger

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

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/usage"
	"github.com/nettb/nettb/maps"
)

// Keeper is the ledger of one state folder. Only Read and IsInUse may go without the writers' lock.
type Keeper struct{ pins, namedDir string }

// DefaultDir is the data folder unless another is named.
const DefaultDir = "/var/lib/nettb"

// changing guards the ledger, as one writer changes several limits at once.
var changing sync.Mutex

// Of returns a store's keeper. It touches nothing yet.
func Of(store record.Store) Keeper {
	return Keeper{pins: store.Pins("usage"), namedDir: store.DataDir}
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

func (k Keeper) pin(table *maps.Ledger) error {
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
func (k Keeper) Open() (*maps.Ledger, error) {
	changing.Lock()
	defer changing.Unlock()
	table, err := maps.OpenLedger(k.pins)
	isNew := errors.Is(err, os.ErrNotExist)
	if isNew {
		table, err = maps.NewLedger()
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

func calendarFor(now time.Time) usage.Calendar { return usage.NewCalendar(today(now)) }

// view is the ledger at one moment. Its table is nil if the kernel has none.
type view struct {
	maps.Common
	table *maps.Ledger
	now   maps.Moment
	file  func() (usage.File, error)
}

func (k Keeper) with(work func(*view) error) error {
	v := &view{now: maps.ThisMoment(), file: sync.OnceValues(func() (usage.File, error) { return usage.ReadFile(k.File()) })}
	table, err := maps.OpenLedger(k.pins)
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

// stored returns the kernel's meter of that name, or else the file's. If neither has one, the
// error is os.ErrNotExist.
func (v *view) stored(name string) (_ usage.Meter, isInKernel bool, _ error) {
	if v.table != nil {
		if meter, err := v.table.Meter(name, v.now); !errors.Is(err, os.ErrNotExist) {
			return meter, true, err
		}
	}
	file, _ := v.file() // a new meter says that its past is unknown
	if i := slices.IndexFunc(file.Meters, func(meter usage.Meter) bool { return meter.Name == name }); i >= 0 {
		return file.Meters[i], false, nil
	}
	return usage.Meter{}, false, os.ErrNotExist
}

// meter returns a quota's stored meter, or else a new one. IsInForce says that the kernel counts in
// that very meter.
func (v *view) meter(quota maps.Quota) (_ usage.Meter, isInForce bool, _ error) {
	window, now := usage.WindowOf(quota.Quota), v.now.Wall
	if meter, isInKernel, err := v.stored(quota.Meter); err == nil {
		return meter.In(window, now, v.Calendar), isInKernel && meter.Window == window, nil
	} else if !errors.Is(err, os.ErrNotExist) {
		return meter, false, err
	}
	file, err := v.file()
	meter := usage.NewMeter(quota.Meter, window, now, v.Calendar)
	if err != nil {
		meter.Lost = now
	} else if !file.Lost.IsZero() {
		// The lost file may have held this meter, which matters until the window of that time is over.
		then := usage.NewMeter(quota.Meter, window, file.Lost, v.Calendar)
		then.Lost = file.Lost
		meter.Lost = then.At(now, v.Calendar).Lost
	}
	return meter, false, nil
}

// Calendar returns the one that the kernel follows, or would.
func (k Keeper) Calendar() (calendar usage.Calendar, err error) {
	err = k.with(func(v *view) error {
		calendar = v.Calendar
		return nil
	})
	return calendar, err
}

// Reading is what some quotas have used.
type Reading struct {
	// Meters has one for each quota.
	Meters []usage.Meter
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
			meter, isInForce, err := v.meter(quota)
			if err != nil {
				return err
			}
			reading.Meters, reading.IsAstray = append(reading.Meters, meter), reading.IsAstray || !isInForce
		}
		if v.table != nil {
			reading.Table, err = v.table.ID()
		}
		return err
	})
	return reading, err
}

// Provide gives each quota a meter in the kernel, after Open. Previous are the limit's quotas so far.
func (k Keeper) Provide(quotas, previous []maps.Quota) error {
	changing.Lock()
	defer changing.Unlock()
	return k.with(func(v *view) error {
		for _, quota := range quotas {
			isNew := !slices.ContainsFunc(previous, func(old maps.Quota) bool { return old.Meter == quota.Meter })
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
	if _, isInKernel, _ := v.stored(quota.Meter); isNew || !isInKernel {
		source.Meter = v.lastCounted(append([]string{quota.Meter}, quota.Counterparts[:]...))
	}
	meter, isInForce, err := v.meter(source)
	if err != nil || isInForce && source == quota {
		return err
	}
	meter.Name = quota.Meter
	return v.put(meter)
}

// lastCounted picks the meter that was last in the kernel, and of several the fullest. If none is
// stored, it picks the first.
func (v *view) lastCounted(names []string) string {
	best, bestAt, bestUsed := names[0], int64(math.MinInt64), uint64(0)
	for _, name := range names {
		meter, isInKernel, err := v.stored(name)
		if err != nil {
			continue
		}
		at, used := meter.Read.UnixNano(), meter.At(v.now.Wall, v.Calendar).Used()
		if isInKernel {
			at = math.MaxInt64
		}
		if at > bestAt || at == bestAt && used > bestUsed {
			best, bestAt, bestUsed = name, at, used
		}
	}
	return best
}

func (v *view) put(meter usage.Meter) error {
	if v.table == nil {
		return errors.New("the pins of the quotas' usage are gone; try again")
	}
	return v.table.Put(meter, v.now)
}

// Enter puts a reading in place of a quota's own count.
func (k Keeper) Enter(quota maps.Quota, used uint64) error {
	table, err := k.Open()
	if err != nil {
		return err
	}
	defer table.Close()
	return k.with(func(v *view) error {
		meter, _, err := v.meter(quota)
		if err != nil {
			return err
		}
		return v.put(meter.Reading(used))
	})
}
