package maps

import (
	"time"

	"github.com/nettb/nettb/policy"
)

// WindowSteps is how many parts of its use a sliding window tells apart: the step that is under way, and
// enough whole ones to cover the period. So use comes back at most 1/31 of the period late.
const WindowSteps = 32

// Window is those settings of a quota that say when its use comes back. The zero Window is none.
type Window struct {
	IsSliding bool
	// Calendar is Day, Week, Month or Year for a fixed window that follows the calendar, and else empty.
	Calendar policy.Period
	// ResetDay is set if Calendar is Month.
	ResetDay uint8
	// Length is the period, unless Calendar is set.
	Length time.Duration
}

// WindowOf returns a valid quota's window.
func WindowOf(quota policy.Quota) Window {
	switch period := quota.Allowance.Period; {
	case quota.Window == policy.Sliding || !period.IsCalendar():
		return Window{IsSliding: quota.Window == policy.Sliding, Length: period.Length()}
	case period == policy.Month:
		return Window{Calendar: period, ResetDay: max(quota.ResetDay, 1)}
	default:
		return Window{Calendar: period}
	}
}

// Resets returns the bits that a Day has set if the window starts there. A year has a month's, as
// no bit is left: its step tells it apart.
func (w Window) Resets() uint32 {
	switch w.Calendar {
	case policy.Week:
		return mondays
	case policy.Month:
		return 1 << w.ResetDay
	case policy.Year:
		return 1 << 1
	default:
		return 0
	}
}

// Step is the time from one turn of the window to the next. For the calendar it is the longest
// that this can be.
func (w Window) Step() time.Duration {
	const summerTime, longMonth = 2 * time.Hour, 31 * 24 * time.Hour
	switch {
	case w.IsSliding:
		return (w.Length + WindowSteps - 2) / (WindowSteps - 1)
	case w.Calendar == policy.Month:
		return longMonth + summerTime
	case w.Calendar == policy.Year:
		return w.Calendar.Length() + policy.Day.Length() + summerTime
	case w.Calendar != "":
		return w.Calendar.Length() + summerTime
	default:
		return w.Length
	}
}

// Steps is the length of a count's Spent.
func (w Window) Steps() int {
	if w.IsSliding {
		return WindowSteps
	}
	return 1
}
