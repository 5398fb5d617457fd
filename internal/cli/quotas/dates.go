package quotas

import (
	"fmt"
	"time"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// DateWords are the dates that have a name.
var DateWords = []string{"today", "yesterday", "this-month", "last-month"}

// ParseDate returns the start and the end of a month, a day or an hour, in the zone of now.
func ParseDate(text string, now time.Time) (starts, ends time.Time, err error) {
	year, month, day := now.Date()
	around := func(span loader.Span, year int, month time.Month, day int) (time.Time, time.Time, error) {
		starts, ends := span.Around(maps.Midnight(year, month, day, now.Location()), 0)
		return starts, ends, nil
	}
	switch text {
	case "today":
		return around(loader.ByDay, year, month, day)
	case "yesterday":
		return around(loader.ByDay, year, month, day-1)
	case "this-month":
		return around(loader.ByMonth, year, month, 1)
	case "last-month":
		return around(loader.ByMonth, year, month-1, 1)
	}
	for layout, span := range map[string]loader.Span{"2006-01": loader.ByMonth, time.DateOnly: loader.ByDay} {
		if date, err := time.Parse(layout, text); err == nil {
			return around(span, date.Year(), date.Month(), date.Day())
		}
	}
	for _, layout := range []string{"2006-01-02 15:04", "2006-01-02T15:04", time.RFC3339} {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			starts, ends = loader.ByHour.Around(at.In(now.Location()), 0)
			return starts, ends, nil
		}
	}
	return starts, ends, fmt.Errorf("%s is not a date: write 2027-03, 2027-03-24, 2027-03-24T18:00, today, yesterday, this-month or last-month", policy.Quote(text))
}

// Forecast says when a quota will be used up, if it will: "at this pace, used up on the 24th".
func Forecast(usage loader.Usage, now time.Time) string {
	const lead, fourWeeks = "at this pace, used up ", 28 * 24 * time.Hour
	at := usage.UsedUpAt
	switch left := at.Sub(now); {
	case at.IsZero():
		return ""
	case left >= fourWeeks:
		return lead + at.Format("on 2 January")
	case at.Day() == now.In(at.Location()).Day():
		return lead + at.Format("today at 15:04")
	}
	suffix := "th"
	if last := at.Day() % 10; last >= 1 && last <= 3 && at.Day()/10 != 1 {
		suffix = []string{"st", "nd", "rd"}[last-1]
	}
	return fmt.Sprint(lead, "on the ", at.Day(), suffix)
}
