package policy

import (
	"strconv"
	"strings"
	"time"
)

// A Period is a quota's span of time, in its usual spelling: a part of the calendar, or a length
// such as "6h" or "30d".
type Period string

// The periods that a fixed window takes from the local calendar. A week starts on Monday.
const (
	Day   Period = "day"
	Week  Period = "week"
	Month Period = "month"
	Year  Period = "year"
)

const (
	dayLength                     = 24 * time.Hour
	shortestPeriod, longestPeriod = time.Millisecond, 366 * dayLength
)

var (
	calendarLengths = map[Period]time.Duration{Day: dayLength, Week: 7 * dayLength, Month: 30 * dayLength, Year: 365 * dayLength}
	periodWords     = map[string]string{
		"second": "s", "seconds": "s", "minute": "min", "minutes": "min", "hour": "h", "hours": "h", "day": "d", "days": "d",
	}
)

func parsePeriod(text string) (Period, error) {
	const expected = "a period: write day, week, month, year, or a length such as 30s, 15min, 6h or 30d"
	typed := strings.TrimSpace(text)
	text = strings.ToLower(typed)
	if period := Period(strings.TrimSpace(strings.TrimPrefix(text, "1"))); period.IsCalendar() {
		return period, nil
	}
	if text == "d" {
		return Day, nil
	}
	if !strings.ContainsAny(text, "0123456789") {
		text = "1" + text
	}
	q, err := parseQuantity(text, expected)
	if short, isWord := periodWords[q.unit]; isWord {
		q.unit = short
	}
	one, isKnown := timeUnits[q.unit]
	if err != nil || !isKnown {
		return "", refuse(typed, "is not %s", expected)
	}
	length, _ := q.scaled(uint64(one), 1)
	if length < uint64(shortestPeriod) || length > uint64(longestPeriod) {
		return "", refuse(typed, "is out of range: write a period from 1ms to 366d")
	}
	return Period(sizeOfTime(time.Duration(length)).String()), nil
}

// IsCalendar reports whether the period is Day, Week, Month or Year.
func (p Period) IsCalendar() bool { return calendarLengths[p] != 0 }

// Length returns how long the period lasts, with 30 days for Month and 365 for Year. It is 0 if p is no period.
func (p Period) Length() time.Duration {
	if p.IsCalendar() {
		return calendarLengths[p]
	}
	unit := strings.TrimLeft(string(p), "0123456789")
	count, _ := strconv.ParseInt(strings.TrimSuffix(string(p), unit), 10, 64)
	return time.Duration(count) * timeUnits[unit]
}

func (p Period) String() string { return string(p) }
