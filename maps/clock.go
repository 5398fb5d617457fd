package maps

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// A LocalClock leads from the clock that the program reads to the local time of the week. It lists each change
// of summer time ahead, so a schedule needs nobody to switch it.
type LocalClock struct {
	// wallOffset is as Moment.WallOffset.
	wallOffset time.Duration
	shifts     []clockShift
}

// From a clockShift on, the local clock is so many seconds ahead of UTC.
type clockShift struct {
	from  int64
	ahead int
}

// NewLocalClock covers the years from 1970 to 2099.
func NewLocalClock(zone *time.Location, wallOffset time.Duration) LocalClock {
	clock := LocalClock{wallOffset: wallOffset}
	for at := time.Unix(0, 0).In(zone); at.Year() < 2100; {
		if _, ahead := at.Zone(); len(clock.shifts) == 0 || clock.shifts[len(clock.shifts)-1].ahead != ahead {
			clock.shifts = append(clock.shifts, clockShift{at.Unix(), ahead})
		}
		switch _, end := at.ZoneBounds(); {
		case end.IsZero():
			return clock
		case end.After(at):
			at = end
		default: // where a zone goes by a rule, ZoneBounds ends a leap year a day early
			at = at.Add(24 * time.Hour)
		}
	}
	return clock
}

// ID is the same for two clocks that tell the same time.
func (c LocalClock) ID() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, c.wallOffset, c.shifts)))
}

// addClock adds the table in which bpf/match.h finds what to add to the seconds since 1970.
func (m *matchers) addClock(clock LocalClock) {
	const sinceMonday = 3 * 24 * 3600 // 1970 began on a Thursday
	for _, shift := range clock.shifts {
		m.edges = append(m.edges, bpf.NettbEdge{
			Low: uint64(shift.from), Table: uint32(bpf.NettbFieldFIELDS) * uint32(bpf.NettbFamilyFAMILIES), Index: uint32(len(m.edges)),
			Set: uint32(sinceMonday + shift.ahead),
		})
	}
}

func weekSpan(seconds policy.WeekSpan) span {
	return span{bpf.NettbFamilyFAMILY_IPV4, value{low: uint64(seconds.From)}, value{low: uint64(seconds.To - 1)}}
}
