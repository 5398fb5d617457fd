package policy

import (
	"fmt"
	"slices"
	"strings"
)

// A Rate is a number of bits a second, counting whole frames on the wire, or
// of packets a second.
type Rate struct {
	PerSecond uint64
	Packets   bool
	// Least is set if the rate follows the line. PerSecond is then its upper bound.
	Least uint64
	// Part takes the place of both in a rule's rate or a min-rate: hundredths of a percent of the rate above.
	Part uint16
}

const (
	minBitRate    = 1_000
	maxBitRate    = 1_000_000_000_000
	maxPacketRate = 1_000_000_000

	expectedRate = "a rate: write a number and a unit, such as 100mbit, 12MB/s or 200pps"
)

// ParseRate reads a rate such as 100mbit, 12MB/s or 200pps. It refuses a
// spelling that people read in two ways, and a rate out of range.
func ParseRate(text string) (Rate, error) {
	q, err := parseQuantity(text, expectedRate)
	if err != nil {
		return Rate{}, err
	}
	if q.unit == "" && strings.Trim(q.number, "0.") == "" { // no unit would put it in range
		return Rate{}, Rate{}.checkRange(q.text)
	}
	one, err := q.rateUnit()
	if err != nil {
		return Rate{}, err
	}
	amount, whole := q.scaled(one.PerSecond, 1)
	if one.Packets && !whole {
		return Rate{}, refuse(q.text, "is not a whole number of packets a second: round it")
	}
	rate := Rate{PerSecond: amount, Packets: one.Packets}
	if err := rate.checkRange(q.text); err != nil {
		return Rate{}, err
	}
	return rate, nil
}

// rateUnit returns the rate that one of the quantity's unit stands for.
func (q quantity) rateUnit() (Rate, error) {
	m, base := cutMultiple(q.unit)
	if what, per, _ := strings.Cut(base, "/"); slices.Contains([]string{"s", "sec", "second"}, strings.ToLower(per)) {
		base = what + "/s"
	}
	oneOf := func(names ...string) bool { return slices.Contains(names, strings.ToLower(base)) }
	switch {
	case q.unit == "":
		return Rate{}, refuse(q.text, "has no unit: write %[1]sbit, %[1]skbit, %[1]smbit, %[1]sMB/s or %[1]spps", q.number)
	case oneOf("pps", "p/s", "pkt/s", "pkts/s", "packet/s", "packets/s"):
		return Rate{PerSecond: m.factor(), Packets: true}, nil
	case base == "B/s", base == "Bps", oneOf("byte/s", "bytes/s"):
		return Rate{PerSecond: 8 * m.factor()}, nil
	case oneOf("bit", "bits", "bit/s", "bits/s"),
		m.upper && (base == "bps" || base == "b/s" || base == ""),
		q.unit == "k": // the one multiple that Kubernetes writes in lower case
		return Rate{PerSecond: m.factor()}, nil
	case oneOf("bps", "b/s", "b", ""):
		return Rate{}, refuse(q.text, "is ambiguous: write %s (bits) or %s/s (bytes)", q.number+m.bits(), q.number+m.bytes())
	}
	return Rate{}, refuse(q.text, "is not %s", expectedRate)
}

func (r Rate) checkRange(typed string) error {
	low, high := Rate{PerSecond: minBitRate}, Rate{PerSecond: maxBitRate}
	if r.Packets {
		low, high = Rate{PerSecond: 1, Packets: true}, Rate{PerSecond: maxPacketRate, Packets: true}
	}
	if r.PerSecond < low.PerSecond || r.PerSecond > high.PerSecond {
		return refuse(typed, "is out of range: write a rate from %s to %s, or none for no limit", low, high)
	}
	return nil
}

// IsZero reports whether the rate is not set.
func (r Rate) IsZero() bool { return r.PerSecond == 0 && r.Part == 0 }

func (r Rate) plus(other Rate) Rate {
	return Rate{PerSecond: r.PerSecond + other.PerSecond, Packets: r.Packets || other.Packets}
}

// String prints the rate exactly, in the largest unit that fits: "1.5gbit".
func (r Rate) String() string {
	switch {
	case r.IsZero():
		return none
	case r.Follows():
		return r.boundsText()
	case r.Part != 0:
		return r.percent()
	}
	units := []string{"bit", "kbit", "mbit", "gbit", "tbit"}
	if r.Packets {
		units = []string{"pps", "kpps", "Mpps"}
	}
	power, factor := 0, uint64(1)
	for power < len(units)-1 && r.PerSecond/factor >= 1000 {
		power, factor = power+1, factor*1000
	}
	number := fmt.Sprintf("%d.%0*d", r.PerSecond/factor, 3*power, r.PerSecond%factor)
	return strings.TrimSuffix(strings.TrimRight(number, "0"), ".") + units[power]
}

// MarshalText implements encoding.TextMarshaler.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what ParseRate reads, a percentage, "none", "auto" or LOW..HIGH.
func (r *Rate) UnmarshalText(text []byte) error {
	return assignOptional(r, string(text), parseLineRate)
}
