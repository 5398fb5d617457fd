package policy

import (
	"math"
	"math/bits"
	"strconv"
	"time"
)

// A SizeUnit says what a Size counts.
type SizeUnit uint8

// The units of a Size.
const (
	Bytes SizeUnit = iota + 1
	Packets
	Nanoseconds
)

// A Size is a burst or a queue, kept as it was typed so that a size given as
// time follows a new rate. An Amount of 0 with a Unit is a size that is set.
type Size struct {
	Amount uint64
	Unit   SizeUnit
}

// IsZero reports whether the size is not set.
func (s Size) IsZero() bool { return s.Unit == 0 }

// Tokens returns the size in bytes at the rate, or in packets at a packet
// rate, rounded down and at most MaxUint64.
func (s Size) Tokens(rate Rate) uint64 {
	if s.Unit != Nanoseconds {
		return s.Amount
	}
	return mulDiv(s.Amount, rate.PerSecond, 0, rate.tokenScale())
}

// Duration returns the time that the size takes at the rate, rounded up and at
// most the longest Duration. Bytes or packets with no rate give 0.
func (s Size) Duration(rate Rate) time.Duration {
	nanoseconds := s.Amount
	if s.Unit != Nanoseconds {
		if rate.IsZero() {
			return 0
		}
		nanoseconds = mulDiv(s.Amount, rate.tokenScale(), rate.PerSecond-1, rate.PerSecond)
	}
	return time.Duration(min(nanoseconds, math.MaxInt64))
}

// tokenScale is the nanoseconds that one token takes when PerSecond is 1.
func (r Rate) tokenScale() uint64 {
	if r.Packets {
		return uint64(time.Second)
	}
	return 8 * uint64(time.Second)
}

// mulDiv returns (a x b + add) / div, or MaxUint64 if that is larger.
func mulDiv(a, b, add, div uint64) uint64 {
	high, low := bits.Mul64(a, b)
	low, carry := bits.Add64(low, add, 0)
	if high += carry; high >= div {
		return math.MaxUint64
	}
	quotient, _ := bits.Div64(high, low, div)
	return quotient
}

// printedUnits lists the spellings that String chooses from, smallest first.
var printedUnits = map[SizeUnit][]string{
	Bytes:       {"B", "kB", "KiB", "MB", "MiB", "GB", "GiB", "TB", "TiB"},
	Packets:     {"p"},
	Nanoseconds: {"ns", "us", "ms", "s", "min", "h", "d"},
}

// String prints the size in the largest unit that divides it: "64KiB", "50ms".
func (s Size) String() string {
	if s == (Size{Unit: Nanoseconds}) {
		return "0s"
	}
	text := none
	for _, name := range printedUnits[s.Unit] {
		one, _ := sizeUnit(name)
		if s.Amount%one.Amount == 0 && (s.Amount > 0 || one.Amount == 1) {
			text = strconv.FormatUint(s.Amount/one.Amount, 10) + name
		}
	}
	return text
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what ParseSize reads, or "none".
func (s *Size) UnmarshalText(text []byte) error { return assignOptional(s, string(text), ParseSize) }
