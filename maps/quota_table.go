package maps

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
)

// quotaLayouts is as layouts, for the quota table's maps.
var quotaLayouts = map[string]int{bpf.NettbMapCalendar: 1, bpf.NettbMapMeters: 1}

// QuotaTable holds the counts of all quotas, and the calendar that they follow. Every program with a
// quota uses the same one, so a count outlives its limit, and two limits can spend one.
type QuotaTable struct{ maps map[string]*ebpf.Map }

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

// NewQuotaTable makes a quota table with no count and no calendar.
func NewQuotaTable() (*QuotaTable, error) {
	compiled, err := embedded()
	if err != nil {
		return nil, err
	}
	return quotaTableOf(func(name string) (*ebpf.Map, error) { return ebpf.NewMap(compiled.spec.Maps[name]) })
}

// OpenQuotaTable opens what Pin left in dir. The error is os.ErrNotExist only if a pin is missing.
func OpenQuotaTable(dir string) (*QuotaTable, error) {
	return quotaTableOf(func(name string) (*ebpf.Map, error) {
		return ebpf.LoadPinnedMap(filepath.Join(dir, pinName(name, quotaLayouts[name])), nil)
	})
}

func quotaTableOf(open func(name string) (*ebpf.Map, error)) (*QuotaTable, error) {
	opened, err := openEach(quotaLayouts, open)
	if err != nil {
		return nil, err
	}
	return &QuotaTable{opened}, nil
}

// Pin makes the quota table last in dir, a folder on a bpffs, in place of anything there.
func (t *QuotaTable) Pin(dir string) error {
	return (&Set{maps: t.maps, layouts: quotaLayouts}).Pin(dir)
}

// Close releases the maps. Those that are pinned or in use by a program stay.
func (t *QuotaTable) Close() error { return (&Set{maps: t.maps}).Close() }

// ID is the kernel's id of the table of counts.
func (t *QuotaTable) ID() (uint32, error) { return idOf(t.maps[bpf.NettbMapMeters]) }

// Common is what a quota table holds beside its counts.
type Common struct {
	Calendar   Calendar
	WallOffset time.Duration
	// SaveError is why the counts were not saved at the last attempt, or 0.
	SaveError syscall.Errno
}

// Common reads what SetCommon has written.
func (t *QuotaTable) Common() (Common, error) {
	raw := new(bpf.NettbCalendar)
	if err := t.maps[bpf.NettbMapCalendar].Lookup(uint32(0), raw); err != nil {
		return Common{}, fmt.Errorf("read the calendar: %w", err)
	}
	common := Common{make(Calendar, len(raw.Days)), time.Duration(raw.WallOffsetNs), syscall.Errno(raw.SaveErrno)}
	for i, day := range raw.Days {
		common.Calendar[i] = Day{Starts: day.Starts, Resets: day.Resets}
	}
	return common, nil
}

// SetCommon puts a calendar in force. A window that is under way keeps its end.
func (t *QuotaTable) SetCommon(common Common) error {
	raw := &bpf.NettbCalendar{WallOffsetNs: int64(common.WallOffset), SaveErrno: uint64(common.SaveError)}
	for i, day := range common.Calendar {
		raw.Days[i].Starts, raw.Days[i].Resets = day.Starts, day.Resets
	}
	if err := t.maps[bpf.NettbMapCalendar].Put(uint32(0), raw); err != nil {
		return fmt.Errorf("write the calendar: %w", err)
	}
	return nil
}

// Count reads a count as its last packet left it. It fails with os.ErrNotExist if there is none.
func (t *QuotaTable) Count(name string, now Moment) (QuotaCount, error) {
	var raw bpf.NettbMeter
	if err := t.maps[bpf.NettbMapMeters].Lookup(quotaKey(name), &raw); errors.Is(err, ebpf.ErrKeyNotExist) {
		return QuotaCount{}, os.ErrNotExist
	} else if err != nil {
		return QuotaCount{}, fmt.Errorf("read a quota's usage: %w", err)
	}
	return decodeQuotaCount(name, &raw, now), nil
}

// LongestQuotaName is how much of a name the kernel keeps.
const LongestQuotaName = len(bpf.NettbMeter{}.Name)

// Counts reads all the counts. It leaves out one whose name was cut short, unless that is among the known.
func (t *QuotaTable) Counts(now Moment, known []string) (counts []QuotaCount, err error) {
	long := map[uint64]string{}
	for _, name := range known {
		if len(name) > LongestQuotaName {
			long[quotaKey(name)] = name
		}
	}
	err = eachBatch(t.maps[bpf.NettbMapMeters], func(keys []uint64, all []bpf.NettbMeter) error {
		for i := range all {
			if name := cmp.Or(long[keys[i]], unix.ByteSliceToString(all[i].Name[:])); quotaKey(name) == keys[i] {
				counts = append(counts, decodeQuotaCount(name, &all[i], now))
			}
		}
		return nil
	})
	return counts, err
}

// Put writes a count in one step. What packets have spent since it was read is forgotten.
func (t *QuotaTable) Put(count QuotaCount, now Moment) error {
	raw := bpf.NettbMeter{Window: encodeWindow(count.Window), PeriodNs: int64(count.Window.Length), LostNs: UnixNano(count.Lost)}
	raw.Usage, raw.Ring = encodeUsage(count, now)
	raw.IsPartial, raw.EverLeft, raw.EverArrived = uint64(bit(count.IsPartial)), count.Ever.Egress, count.Ever.Ingress
	copy(raw.Name[:], count.Name)
	table := t.maps[bpf.NettbMapMeters]
	if err := table.Put(quotaKey(count.Name), &raw); errors.Is(err, unix.E2BIG) {
		return fmt.Errorf("there are %d quotas already, which is the most: remove one", table.MaxEntries())
	} else if err != nil {
		return fmt.Errorf("write a quota's usage: %w", err)
	}
	return nil
}

// Delete removes a count. A program that still names it takes its quota as used up.
func (t *QuotaTable) Delete(name string) error {
	return t.maps[bpf.NettbMapMeters].Delete(quotaKey(name))
}

func decodeQuotaCount(name string, raw *bpf.NettbMeter, now Moment) QuotaCount {
	count := decodeUsage(decodeWindow(raw.Window, time.Duration(raw.PeriodNs)), raw.Usage, &raw.Ring, now)
	count.Name, count.Lost = name, FromUnixNano(raw.LostNs)
	count.IsPartial, count.Ever = raw.IsPartial == 1, Ever{raw.EverLeft, raw.EverArrived}
	return count
}
