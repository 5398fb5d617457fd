package policy

import (
	"math"
	"slices"
	"strings"
	"time"
)

const expectedSize = "a size: write bytes (64KiB), time at the rate (50ms) or packets (10p)"

var timeUnits = map[string]time.Duration{
	"ns": time.Nanosecond,
	"us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond, "usec": time.Microsecond,
	"ms": time.Millisecond, "msec": time.Millisecond,
	"s": time.Second, "sec": time.Second,
	"min": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
}

// ParseSize reads a burst or a queue: bytes (1500, 64KiB), bits (512kbit),
// time at the rate (50ms) or packets (10p).
func ParseSize(text string) (Size, error) {
	q, err := parseQuantity(text, expectedSize)
	if err != nil {
		return Size{}, err
	}
	one, known := sizeUnit(q.unit)
	divisor := uint64(1)
	if m, base := cutMultiple(q.unit); strings.EqualFold(base, "bit") || strings.EqualFold(base, "bits") {
		one, known, divisor = Size{m.factor(), Bytes}, true, 8
	}
	if !known {
		return Size{}, q.refuseSize()
	}
	amount, whole := q.scaled(one.Amount, divisor)
	if amount > math.MaxInt64 {
		return Size{}, refuse(q.text, "is too large: a size is at most 31 days at the rate")
	}
	if !whole && one.Amount == 1 && divisor == 1 {
		return Size{}, refuse(q.text, "is not a whole number: round it, or write a larger unit such as kB or ms")
	}
	return Size{Amount: amount, Unit: one.Unit}, nil
}

// sizeUnit returns the size that one of a unit of bytes, time or packets stands for.
func sizeUnit(unit string) (Size, bool) {
	lower := strings.ToLower(unit)
	if duration, ok := timeUnits[lower]; ok {
		return Size{uint64(duration), Nanoseconds}, true
	}
	if slices.Contains([]string{"p", "pkt", "pkts", "packet", "packets"}, lower) {
		return Size{1, Packets}, true
	}
	m, base := cutMultiple(unit)
	switch {
	case base == "B", strings.EqualFold(base, "byte"), strings.EqualFold(base, "bytes"), m.binary && base == "":
		return Size{m.factor(), Bytes}, true
	case base == "b" && !m.upper, unit == "", lower == "k", unit == "g":
		m.binary = true // tc's spellings, which count in 1024s
		return Size{m.factor(), Bytes}, true
	}
	return Size{}, false
}

func (q quantity) refuseSize() error {
	switch m, base := cutMultiple(q.unit); {
	case q.unit == "m":
		return refuse(q.text, "is ambiguous: write %[1]smin (minutes) or %[1]sMB (megabytes)", q.number)
	case base == "b", base == "":
		return refuse(q.text, "is ambiguous: write %s (bits) or %s (bytes)", q.number+m.bits(), q.number+m.bytes())
	}
	return refuse(q.text, "is not %s", expectedSize)
}
