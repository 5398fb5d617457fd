package usage

import (
	"math/bits"
	"time"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Span is the length of the periods in a history.
type Span string

// The spans that people ask for.
const (
	Hour  Span = "hour"
	Day   Span = "day"
	Month Span = "month"
)

const (
	// sample is the span of the averages that give a 95th percentile.
	sample Span = "sample"
	// These hold what quotas have spent, which leaves exempt traffic out.
	spentHour, spentDay Span = "spent-hour", "spent-day"

	// SampleLength divides every time zone's offset, so a sample lies within one hour, day and month.
	SampleLength = 5 * time.Minute
	day          = 24 * time.Hour
)

// retention is for how many periods of what length each span is kept. Months are kept for good.
var retention = map[Span]struct {
	periods int
	length  time.Duration
}{
	sample: {33 * int(day/SampleLength), SampleLength},
	Hour:   {14 * 24, time.Hour}, spentHour: {14 * 24, time.Hour},
	Day: {400, day}, spentDay: {400, day},
}

// Around returns the period that holds a time, in that time's zone. A month starts on the reset day,
// which may be 0 for the first.
func (s Span) Around(at time.Time, resetDay uint8) (starts, ends time.Time) {
	year, month, date := at.Date()
	switch s {
	case sample:
		starts = at.Truncate(SampleLength)
		return starts, starts.Add(SampleLength)
	case Hour, spentHour:
		starts = at.Truncate(time.Minute).Add(-time.Duration(at.Minute()) * time.Minute)
		return starts, starts.Add(time.Hour)
	case Day, spentDay:
		return maps.Midnight(year, month, date, at.Location()), maps.Midnight(year, month, date+1, at.Location())
	}
	reset := func(month time.Month) time.Time {
		last := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
		return maps.Midnight(year, month, min(max(int(resetDay), 1), last), at.Location())
	}
	if at.Before(reset(month)) {
		month--
	}
	return reset(month), reset(month + 1)
}

func (s Span) isDated() bool { return s == Day || s == spentDay || s == Month }

// key is how the store has the start or the end of a period. Days and months go by their date, as its
// midnight in UTC, so each stays one period when the time zone changes.
func (s Span) key(at time.Time) int64 {
	if !s.isDated() {
		return at.Unix()
	}
	year, month, date := at.Date()
	return time.Date(year, month, date, 0, 0, 0, 0, time.UTC).Unix()
}

// timeOf is the reverse of key.
func (s Span) timeOf(key int64, zone *time.Location) time.Time {
	if !s.isDated() {
		return time.Unix(key, 0).In(zone)
	}
	year, month, date := time.Unix(key, 0).UTC().Date()
	return maps.Midnight(year, month, date, zone)
}

// WindowStart returns from when a count, which is up to date, holds what was spent.
func WindowStart(count maps.QuotaCount, zone *time.Location) time.Time {
	last := count.Ends.Add(-time.Second).In(zone)
	year, month, date := last.Date()
	switch window := count.Window; {
	case window.IsSliding:
		return count.Read.Add(-window.Length)
	case window.Calendar == "":
		return count.Ends.Add(-window.Length)
	case window.Calendar == policy.Year:
		return maps.Midnight(year, time.January, 1, zone)
	case window.Calendar == policy.Month:
		starts, _ := Month.Around(last, window.ResetDay)
		return starts
	default:
		return maps.Midnight(year, month, date+1-int(window.Calendar.Length()/day), zone)
	}
}

// interval is the time in which some traffic has passed.
type interval struct{ from, to time.Time }

// piece is the part of an interval that lies within one period.
type piece struct {
	// at is a time within it.
	at time.Time
	// It reaches from before to after, out of the whole.
	before, after, whole uint64
}

// pieces cuts the interval where periods end. There is at least one.
func (i interval) pieces(span Span) (all []piece) {
	if !i.from.Before(i.to) {
		return []piece{{i.to, 0, 1, 1}}
	}
	for at := i.from; at.Before(i.to); {
		_, ends := span.Around(at, 0)
		if ends.After(i.to) {
			ends = i.to
		}
		all = append(all, piece{at, uint64(at.Sub(i.from)), uint64(ends.Sub(i.from)), uint64(i.to.Sub(i.from))})
		at = ends
	}
	return all
}

// of returns the piece's part of traffic that is taken to be even. The parts add up exactly.
func (p piece) of(count maps.Count) maps.Count {
	upTo := func(point uint64) maps.Count {
		return maps.Count{Packets: proportion(count.Packets, point, p.whole), Bytes: proportion(count.Bytes, point, p.whole)}
	}
	return upTo(p.after).Minus(upTo(p.before))
}

// proportion needs part to be at most whole.
func proportion(amount, part, whole uint64) uint64 {
	high, low := bits.Mul64(amount, part)
	quotient, _ := bits.Div64(high, low, whole)
	return quotient
}
