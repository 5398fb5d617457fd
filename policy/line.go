package policy

import (
	"net/netip"
	"slices"
	"strings"
)

const (
	auto = "auto"
	// A rate that follows the line starts here, or at its nearest bound, if nothing is known of the line.
	firstRate = 100_000_000

	mostProbes = 16
)

// autoRate has bounds that leave a host within reach, and that no line exceeds.
var autoRate = Rate{PerSecond: 100_000_000_000, Least: 256_000}

var (
	lineRateType = typeOf[Rate]{Type{
		Examples: rateType.Examples, Words: []string{auto}, Pattern: auto + `|` + rateOrPercentType.Pattern + `(\s*\.\.\s*` + rateType.Pattern + `)?`,
	}, parseLineRate}
	probeType = Type{Examples: []string{"192.0.2.1", "2001:db8::1"}, Words: []string{auto}, Pattern: auto + `|[0-9a-fA-F.:,\s]+`}
)

// Follows reports whether the rate follows the line, from Least up to PerSecond.
func (r Rate) Follows() bool { return r.Least != 0 }

// Bound returns the bits a second nearest to these that a rate which follows the line allows. For
// 0 it returns those to start from.
func (r Rate) Bound(bitsPerSecond uint64) uint64 {
	if bitsPerSecond == 0 {
		bitsPerSecond = firstRate
	}
	return min(max(bitsPerSecond, r.Least), r.PerSecond)
}

func (r Rate) boundsText() string {
	if r == autoRate {
		return auto
	}
	return Rate{PerSecond: r.Least}.String() + ".." + Rate{PerSecond: r.PerSecond}.String()
}

// parseLineRate reads what ParseRate does, and also a percentage, auto and LOW..HIGH.
func parseLineRate(text string) (Rate, error) {
	if strings.EqualFold(strings.TrimSpace(text), auto) {
		return autoRate, nil
	}
	lowText, highText, isRange := strings.Cut(text, "..")
	if !isRange {
		return parseRateOrPercent(text)
	}
	const advice = "write two rates in bits or bytes, the lower first, as in 5mbit..100mbit"
	if strings.TrimSpace(lowText) == "" || strings.TrimSpace(highText) == "" {
		return Rate{}, refuse(text, "lacks a bound: %s, or write auto", advice)
	}
	low, err := ParseRate(lowText)
	if err != nil {
		return Rate{}, refuse(text, "has a wrong bound: %v", err)
	}
	high, err := ParseRate(highText)
	if err != nil {
		return Rate{}, refuse(text, "has a wrong bound: %v", err)
	}
	if low.Packets || high.Packets || low.PerSecond >= high.PerSecond {
		return Rate{}, refuse(text, "is not a range for a line: %s", advice)
	}
	return Rate{PerSecond: high.PerSecond, Least: low.PerSecond}, nil
}

// Probes says where nettb may send probes. The zero value allows the hosts that the traffic goes to.
type Probes struct {
	// IsOff forbids them.
	IsOff bool         `json:"off,omitzero"`
	Hosts []netip.Addr `json:"hosts,omitempty"`
}

// IsZero reports whether nothing is set.
func (p Probes) IsZero() bool { return !p.IsOff && len(p.Hosts) == 0 }

// probeKey completes the one key that keeps none as a value. It is auto that removes it.
func probeKey(key Key) Key {
	key = list(key, typeOf[netip.Addr]{probeType, parseProbe}, func(in holder) *[]netip.Addr { return &in.limit.Probes.Hosts })
	setHosts, getHosts, haveSameHosts := key.set, key.get, key.equal
	key.set = func(in holder, values []string) error {
		text := strings.Join(values, ",")
		if strings.EqualFold(strings.TrimSpace(text), auto) {
			in.limit.Probes = Probes{}
			return nil
		}
		err := setHosts(in, values)
		if err == nil {
			in.limit.Probes.IsOff = isNone(text)
		}
		return err
	}
	key.get = func(in holder) []string {
		if in.limit.Probes.IsOff {
			return []string{none}
		}
		return getHosts(in)
	}
	key.equal = func(a, b holder) bool { return a.limit.Probes.IsOff == b.limit.Probes.IsOff && haveSameHosts(a, b) }
	return key
}

func parseProbe(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(text)
	if address = address.Unmap(); err != nil || address.Zone() != "" || !address.IsGlobalUnicast() {
		return netip.Addr{}, refuse(text, "is not the address of a host beyond the line: write one such as 192.0.2.1, or auto, or none for no probes")
	}
	return address, nil
}

// MeasuresLatency reports whether the round trips of the limit's traffic are measured.
func (l Limit) MeasuresLatency() bool { return l.Latency || l.Shared.Rate.Follows() }

// at returns the limit with a fixed rate in place of one that follows the line. Guarantees that
// exceed it shrink alike.
func (l Limit) at(bitsPerSecond uint64) Limit {
	if !l.Shared.Rate.Follows() {
		return l
	}
	rate := l.Shared.Rate.Bound(bitsPerSecond)
	l.Shared.Rate, l.Rules = Rate{PerSecond: rate}, slices.Clone(l.Rules)
	guarantees, sum := []*Rate{&l.Share.MinRate}, l.Share.MinRate.PerSecond
	for i, share := range l.shares(l.Nesting()) {
		if guarantees = append(guarantees, &l.Rules[i].Share.MinRate); l.Rules[i].Parent == "" {
			sum += share.MinRate.PerSecond
		}
	}
	for _, guarantee := range guarantees {
		if sum > rate {
			guarantee.PerSecond = uint64(float64(guarantee.PerSecond) * float64(rate) / float64(sum))
		}
	}
	return l
}

// MovingRate is what a resolved limit knows of a rate that follows the line.
type MovingRate struct {
	Bounds Rate
	// Scale is the bits a second for which the kind of queue is chosen. It follows the rate only in
	// large steps, so that a rate near a threshold does not rebuild the queue again and again.
	Scale uint64
}

// NextScale returns the scale for a rate, given the one so far or 0.
func NextScale(scale, bitsPerSecond uint64) uint64 {
	const slack = 1.25
	if ratio := float64(bitsPerSecond) / float64(scale); ratio > slack || ratio < 1/slack {
		return bitsPerSecond
	}
	return scale
}

// ResolveAt is Resolve for a limit whose rate may follow the line. It then has a scale, and stands at so many bits a second.
func (l Limit) ResolveAt(queueing Queueing, scale, bitsPerSecond uint64) (Resolved, error) {
	resolved, err := l.at(bitsPerSecond).Resolve(queueing)
	if !l.Shared.Rate.Follows() {
		return resolved, err
	}
	scaled, _ := l.at(scale).Resolve(queueing) // no error depends on the rate
	resolved.HasTree, resolved.IsSmooth, resolved.Moving = scaled.HasTree, scaled.IsSmooth, MovingRate{l.Shared.Rate, scale}
	resolving := resolver{queueing: queueing, err: err}
	if resolved.Shared.Mode != Shape {
		resolving.refuse("", resolved.Shared.Reason, "write a fixed rate")
	}
	return resolved, resolving.err
}

// checkLine validates a rate that follows the line, and its probes.
func (l Limit) checkLine() *InvalidError {
	rate := l.Shared.Rate
	switch {
	case len(l.Probes.Hosts) > mostProbes:
		return invalid("probe", "has %d addresses, and the most is %d: keep a few that are near and always answer", len(l.Probes.Hosts), mostProbes)
	case len(l.Probes.Hosts) > 0 && !rate.Follows():
		return invalid("probe", "%s has no effect unless the rate follows the line: set rate to auto, or probe to none", l.Probes.Hosts[0])
	case rate.Follows() && (l.Mode == Police || l.Mode == Leaky):
		return invalid("rate", "%s cannot follow the line in mode %s: use mode shape, or write a fixed rate", rate, l.Mode)
	case rate.Follows() && l.Observe:
		return invalid("rate", "%s cannot find the line's rate while nothing is limited: turn observe off, or write a fixed rate and add latency", rate)
	}
	for _, rule := range l.Rules {
		if rule.Shared.Rate.Follows() {
			err := invalid("rate", "%s is for a whole target: give the rule a fixed rate, or a share", rule.Shared.Rate)
			err.Rule = rule.Name
			return err
		}
	}
	return nil
}
