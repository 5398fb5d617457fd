package maps

import (
	"cmp"
	"slices"
	"time"

	"github.com/nettb/nettb/policy"
)

// CalendarDays is the length of a Calendar, which is 22 years.
const CalendarDays = 8192

const (
	daysBack = 366
	// Bit N of a day's Resets is set if a month with reset-day N starts there, and bit 0 on Mondays.
	mondays = 1
)

// Calendar lists the days of one time zone. The kernel program has a copy, and so needs to know
// nothing of months, leap years or summer time.
type Calendar []Day

// Day is one entry of a Calendar.
type Day struct {
	// Starts is in seconds since 1970.
	Starts uint32
	// Resets says which kinds of window start with this day. See Window.Resets.
	Resets uint32
}

// NewCalendar lists the days from a year before a time, in that time's zone.
func NewCalendar(around time.Time) Calendar {
	year, month, day := around.Date()
	if year <= 1971 {
		year, month, day = 1970, time.January, 2+daysBack
	}
	calendar := make(Calendar, CalendarDays)
	for i := range calendar {
		date := time.Date(year, month, day-daysBack+i, 0, 0, 0, 0, time.UTC)
		resets := uint32(1) << date.Day()
		if isLast := date.AddDate(0, 0, 1).Day() == 1; isLast {
			resets = ^(resets - 1)
		}
		if date.Weekday() == time.Monday {
			resets |= mondays
		}
		calendar[i] = Day{uint32(startOf(date, around.Location()).Unix()), resets}
	}
	return calendar
}

// startOf returns the first moment of a date. Some zones change to summer time at midnight, which
// then does not exist or happens twice, and time.Date may answer for either side of the change.
func startOf(date time.Time, zone *time.Location) time.Time {
	start := time.Date(date.Year(), date.Month(), date.Day(), 0, 0, 0, 0, zone)
	if start.Day() != date.Day() && start.Hour() != 0 {
		_, start = start.ZoneBounds()
	} else if earlier := start.Add(-time.Hour); earlier.Day() == date.Day() {
		start = earlier
	}
	return start
}

// Covers reports whether the calendar holds the year that follows a time.
func (c Calendar) Covers(now time.Time) bool {
	return len(c) > daysBack && now.Unix() >= int64(c[0].Starts) && now.Unix() < int64(c[len(c)-daysBack].Starts)
}

// next returns when the window that holds now ends. Outside the calendar that is one period later.
func (c Calendar) next(window Window, now time.Time) time.Time {
	i, _ := slices.BinarySearchFunc(c, now.Unix()+1, func(day Day, at int64) int { return cmp.Compare(int64(day.Starts), at) })
	for resets := window.Resets(); i > 0 && i < len(c); i++ {
		// In any zone, the day after a month's first is in that month.
		starts := time.Unix(int64(c[i].Starts), 0)
		if c[i].Resets&resets == resets && (window.Calendar != policy.Year || starts.UTC().AddDate(0, 0, 1).Month() == time.January) {
			return starts
		}
	}
	return now.Add(window.Step())
}

// Midnight returns the first moment of a date, whose day and month may be out of range as for time.Date.
func Midnight(year int, month time.Month, day int, zone *time.Location) time.Time {
	return startOf(time.Date(year, month, day, 0, 0, 0, 0, time.UTC), zone)
}
