package policy

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The lengths of a day and a week on the local clock, in seconds.
const daySeconds, weekSeconds = 24 * 3600, 7 * daySeconds

// A When is a span of local time on some days of each week. One that ends before it starts runs over
// midnight, and belongs to the day on which it starts.
type When struct {
	// first is the first day, where Monday is 0. The span recurs on so many days in a row.
	first, days uint8
	// from and to are in seconds since midnight.
	from, to int32
}

// A Schedule holds at each time at which one of its spans does.
type Schedule []When

var (
	dayNames    = []string{"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}
	whenPattern = regexp.MustCompile(`^(?:([a-z]+)(?: ?- ?([a-z]+))?)? ?(?:([0-9:]+) ?- ?([0-9:]+))?$`)
	timePattern = regexp.MustCompile(`^([0-9]{1,2}):([0-5][0-9])(?::([0-5][0-9]))?$`)
)

func parseWhen(text string) (When, error) {
	const advice = "write days, times or both, such as 22:00-07:00, sat,sun or mon-fri 09:00-17:00"
	found := whenPattern.FindStringSubmatch(strings.Join(strings.Fields(strings.ToLower(text)), " "))
	if found == nil || found[0] == "" {
		return When{}, refuse(text, "is not a span of time: %s", advice)
	}
	when := When{days: 7, to: daySeconds}
	if found[1] != "" {
		first, last := dayOf(found[1]), dayOf(cmp.Or(found[2], found[1]))
		if first < 0 || last < 0 {
			return When{}, refuse(text, "does not name days of the week: %s", advice)
		}
		if when.days = uint8((last-first+7)%7 + 1); when.days < 7 {
			when.first = uint8(first)
		}
	}
	if found[3] != "" {
		when.from, when.to = secondOf(found[3]), secondOf(found[4])
	}
	switch {
	case when.from < 0 || when.to < 0 || when.from == daySeconds:
		return When{}, refuse(text, "has a time that is not from 00:00 to 24:00: %s", advice)
	case when.from == when.to:
		return When{}, refuse(text, "ends as it starts: for the whole day, write 00:00-24:00 or only the day")
	case when.to == 0:
		when.to = daySeconds
	}
	return when, nil
}

// dayOf takes a day's name, or its first three letters or more. It returns -1 for other text.
func dayOf(name string) int {
	return slices.IndexFunc(dayNames, func(day string) bool { return len(name) >= 3 && strings.HasPrefix(day, name) })
}

// secondOf returns -1 for what is no time of day.
func secondOf(text string) (second int32) {
	found := timePattern.FindStringSubmatch(text)
	if found == nil {
		return -1
	}
	for _, digits := range found[1:] {
		number, _ := strconv.Atoi(digits) // seconds may be left out
		second = 60*second + int32(number)
	}
	if second > daySeconds {
		return -1
	}
	return second
}

// withSharedTimes completes the key of a schedule. Within one value, days share the times that follow them, as in
// "sat,sun 10:00-12:00". Whole days are then put last, so that the list reads back the same when it is joined.
func withSharedTimes(key Key) Key {
	set := key.set
	key.set = func(in holder, values []string) error {
		if err := set(in, values); err != nil || in.match.When == nil {
			return err
		}
		var timed, whole []When
		for _, value := range values {
			items, _ := parseList(value, parseTypedWhen) // set has checked them
			for i, item := range items {
				if next := slices.IndexFunc(items[i:], func(w typedWhen) bool { return w.hasTimes }); next >= 0 && items[i+next].hasDays {
					item.from, item.to = items[i+next].from, items[i+next].to
				}
				if item.isAllDay() {
					whole = append(whole, item.When)
				} else {
					timed = append(timed, item.When)
				}
			}
		}
		in.match.When = slices.Concat(timed, whole)
		return nil
	}
	return key
}

// typedWhen also knows which parts were written.
type typedWhen struct {
	When
	hasDays, hasTimes bool
}

func parseTypedWhen(text string) (typedWhen, error) {
	when, err := parseWhen(text)
	return typedWhen{when, text[0] > '9', strings.Contains(text, ":")}, err
}

func (w When) isAllDay() bool { return w.from == 0 && w.to == daySeconds }

func (w When) String() string {
	var words []string
	if w.days < 7 || w.isAllDay() {
		if words = []string{dayNames[w.first][:3]}; w.days != 1 {
			words[0] += "-" + dayNames[(w.first+w.days+6)%7][:3]
		}
	}
	if !w.isAllDay() {
		words = append(words, timeOfDay(w.from)+"-"+timeOfDay(w.to))
	}
	return strings.Join(words, " ")
}

func timeOfDay(second int32) string {
	return strings.TrimSuffix(fmt.Sprintf("%02d:%02d:%02d", second/3600, second/60%60, second%60), ":00")
}

// MarshalText implements encoding.TextMarshaler.
func (w When) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText reads 22:00-07:00, sat or mon-fri 09:00-17:00.
func (w *When) UnmarshalText(text []byte) error { return assign(w, string(text), parseWhen) }

// A WeekSpan is the seconds from From up to To, counted on the local clock from the start of Monday.
type WeekSpan struct{ From, To int }

// Spans lists when the schedule holds. They may overlap.
func (s Schedule) Spans() (spans []WeekSpan) {
	for _, when := range s {
		length := (int(when.to-when.from)+daySeconds-1)%daySeconds + 1
		for day := range when.days {
			from := int((when.first+day)%7)*daySeconds + int(when.from)
			if spans = append(spans, WeekSpan{from, min(from+length, weekSeconds)}); from+length > weekSeconds {
				spans = append(spans, WeekSpan{0, from + length - weekSeconds})
			}
		}
	}
	return spans
}

func secondOfWeek(at time.Time) int {
	hour, minute, second := at.Clock()
	return int(at.Weekday()+6)%7*daySeconds + 3600*hour + 60*minute + second
}

// Holds reports whether a time, on the clock of its own zone, is within the schedule.
func (s Schedule) Holds(at time.Time) bool {
	second := secondOfWeek(at)
	return slices.ContainsFunc(s.Spans(), func(span WeekSpan) bool { return span.From <= second && second < span.To })
}

// NextChange returns when Holds next gives another answer, or the zero time if it never does.
func (s Schedule) NextChange(now time.Time) time.Time {
	// A change to summer time can skip a short span once.
	holds, horizon := s.Holds(now), now.AddDate(0, 0, 15)
	for at := now.Truncate(time.Second); at.Before(horizon); {
		step, second := weekSeconds, secondOfWeek(at)
		for _, span := range s.Spans() {
			step = min(step, (span.From-second+weekSeconds-1)%weekSeconds+1, (span.To-second+weekSeconds-1)%weekSeconds+1)
		}
		next := at.Add(time.Duration(step) * time.Second)
		if _, shift := at.ZoneBounds(); shift.After(at) && shift.Before(next) {
			next = shift
		}
		if at = next; s.Holds(at) != holds {
			return at
		}
	}
	return time.Time{}
}

// HasSchedule reports whether a rule goes by the time.
func (l Limit) HasSchedule() bool {
	return slices.ContainsFunc(l.Rules, func(rule Rule) bool { return len(rule.When) > 0 })
}
