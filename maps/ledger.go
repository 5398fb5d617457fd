package maps

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/internal/usage"
)

// ledgerLayouts is as layouts, for the ledger's maps.
var ledgerLayouts = map[string]int{bpf.NettbMapCalendar: 1, bpf.NettbMapMeters: 1}

// Ledger holds the meters of all quotas, and the calendar that they follow. Every program with a
// quota uses the same one, so a meter outlives its limit, and two limits can spend one.
type Ledger struct{ maps map[string]*ebpf.Map }

// Moment is one time on the clocks that windows follow.
type Moment struct {
	Wall      time.Time
	SinceBoot time.Duration
	// WallOffset leads from the clock that the program reads for the date, TAI, to the wall clock.
	WallOffset time.Duration
}

// ThisMoment reads the clocks.
func ThisMoment() Moment {
	read := func(clock int32) time.Duration {
		var now unix.Timespec
		_ = unix.ClockGettime(clock, &now) // fails only for an unknown clock
		return time.Duration(now.Nano())
	}
	wall, boot, tai := read(unix.CLOCK_REALTIME), read(unix.CLOCK_BOOTTIME), read(unix.CLOCK_TAI)
	return Moment{time.Unix(0, int64(wall)), boot, (wall - tai).Round(time.Second)}
}

// SimulatedMoment says which date a Simulator's time stands for.
func SimulatedMoment(now time.Duration, wall time.Time) Moment {
	return Moment{wall.Round(0), now, time.Duration(wall.UnixNano()) - now}
}

// NewLedger makes a ledger with no meter and no calendar.
func NewLedger() (*Ledger, error) {
	compiled, err := embedded()
	if err != nil {
		return nil, err
	}
	return ledgerOf(func(name string) (*ebpf.Map, error) { return ebpf.NewMap(compiled.spec.Maps[name]) })
}

// OpenLedger opens what Pin left in dir. The error is os.ErrNotExist only if a pin is missing.
func OpenLedger(dir string) (*Ledger, error) {
	return ledgerOf(func(name string) (*ebpf.Map, error) {
		return ebpf.LoadPinnedMap(filepath.Join(dir, pinName(name, ledgerLayouts[name])), nil)
	})
}

func ledgerOf(open func(name string) (*ebpf.Map, error)) (*Ledger, error) {
	l := &Ledger{map[string]*ebpf.Map{}}
	for name := range ledgerLayouts {
		m, err := open(name)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("map %s: %w", name, err), l.Close())
		}
		l.maps[name] = m
	}
	return l, nil
}

// Pin makes the ledger last in dir, a folder on a bpffs, in place of anything there.
func (l *Ledger) Pin(dir string) error { return (&Set{maps: l.maps, layouts: ledgerLayouts}).Pin(dir) }

// Close releases the maps. Those that are pinned or in use by a program stay.
func (l *Ledger) Close() error { return (&Set{maps: l.maps}).Close() }

// ID is the kernel's id of the table of meters.
func (l *Ledger) ID() (uint32, error) {
	info, err := l.maps[bpf.NettbMapMeters].Info()
	if err != nil {
		return 0, err
	}
	id, _ := info.ID()
	return uint32(id), nil
}

// Common is what a ledger holds beside its meters.
type Common struct {
	Calendar   usage.Calendar
	WallOffset time.Duration
	// SaveError is why the meters were not saved at the last attempt, or 0.
	SaveError syscall.Errno
}

// Common reads what SetCommon has written.
func (l *Ledger) Common() (Common, error) {
	raw := new(bpf.NettbCalendar)
	if err := l.maps[bpf.NettbMapCalendar].Lookup(uint32(0), raw); err != nil {
		return Common{}, fmt.Errorf("read the calendar: %w", err)
	}
	common := Common{make(usage.Calendar, len(raw.Days)), time.Duration(raw.WallOffsetNs), syscall.Errno(raw.SaveErrno)}
	for i, day := range raw.Days {
		common.Calendar[i] = usage.Day{Starts: day.Starts, Resets: day.Resets}
	}
	return common, nil
}

// SetCommon puts a calendar in force. A window that is under way keeps its end.
func (l *Ledger) SetCommon(common Common) error {
	raw := &bpf.NettbCalendar{WallOffsetNs: int64(common.WallOffset), SaveErrno: uint64(common.SaveError)}
	for i, day := range common.Calendar {
		raw.Days[i].Starts, raw.Days[i].Resets = day.Starts, day.Resets
	}
	if err := l.maps[bpf.NettbMapCalendar].Put(uint32(0), raw); err != nil {
		return fmt.Errorf("write the calendar: %w", err)
	}
	return nil
}

// Meter reads a meter as its last packet left it. It fails with os.ErrNotExist if there is none.
func (l *Ledger) Meter(name string, now Moment) (usage.Meter, error) {
	var raw bpf.NettbMeter
	if err := l.maps[bpf.NettbMapMeters].Lookup(meterKey(name), &raw); errors.Is(err, ebpf.ErrKeyNotExist) {
		return usage.Meter{}, os.ErrNotExist
	} else if err != nil {
		return usage.Meter{}, fmt.Errorf("read a quota's usage: %w", err)
	}
	return decodeMeter(&raw, now), nil
}

// Meters reads all the meters.
func (l *Ledger) Meters(now Moment) (meters []usage.Meter, err error) {
	err = eachBatch(l.maps[bpf.NettbMapMeters], func(_ []uint64, all []bpf.NettbMeter) error {
		for i := range all {
			meters = append(meters, decodeMeter(&all[i], now))
		}
		return nil
	})
	return meters, err
}

// Put writes a meter in one step. What packets have spent since it was read is forgotten.
func (l *Ledger) Put(meter usage.Meter, now Moment) error {
	raw := bpf.NettbMeter{Window: encodeWindow(meter.Window), PeriodNs: int64(meter.Window.Length), LostNs: usage.UnixNano(meter.Lost)}
	raw.Usage, raw.Ring = encodeUsage(meter, now)
	copy(raw.Name[:], meter.Name)
	table := l.maps[bpf.NettbMapMeters]
	if err := table.Put(meterKey(meter.Name), &raw); errors.Is(err, unix.E2BIG) {
		return fmt.Errorf("there are %d quotas already, which is the most: remove one", table.MaxEntries())
	} else if err != nil {
		return fmt.Errorf("write a quota's usage: %w", err)
	}
	return nil
}

// Delete removes a meter. A program that still names it takes its quota as used up.
func (l *Ledger) Delete(name string) error { return l.maps[bpf.NettbMapMeters].Delete(meterKey(name)) }

func decodeMeter(raw *bpf.NettbMeter, now Moment) usage.Meter {
	meter := decodeUsage(decodeWindow(raw.Window, time.Duration(raw.PeriodNs)), raw.Usage, &raw.Ring, now)
	meter.Name, meter.Lost = unix.ByteSliceToString(raw.Name[:]), usage.FromUnixNano(raw.LostNs)
	return meter
}
