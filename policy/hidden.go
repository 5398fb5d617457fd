package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Hidden returns a warning for each rule that can never match because one
// earlier rule takes all of its packets.
func (l Limit) Hidden() []string {
	var warnings []string
	reaches := make([]reach, len(l.Rules))
	for i, rule := range l.Rules {
		reaches[i] = reachOf(rule.Match)
		for j := range i {
			if reaches[j].covers(&reaches[i]) {
				warnings = append(warnings, fmt.Sprintf(
					"rule %s never matches: the earlier rule %s takes all its traffic; put it before %[2]s, or remove it",
					Quote(rule.Name), Quote(l.Rules[j].Name)))
				break
			}
		}
	}
	return warnings
}

// A reach is a Match with what its fields imply about each other spelled out,
// so that two can be compared field by field.
type reach struct {
	src, dst            spans[netip.Addr]
	proto, sport, dport spans[number]
	mark                Mark
	cgroup              string // ends in a slash
	dscp                choice[DSCP]
	srcMAC, dstMAC      choice[MAC]
	from                choice[Source]
	site                choice[SiteName]
}

var allAddresses = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}

func reachOf(m Match) reach {
	r := reach{sport: portSpans(m.Sport), dport: portSpans(m.Dport), mark: m.Mark, cgroup: m.Cgroup + "/"}
	r.dscp, r.srcMAC, r.dstMAC, r.from = choiceOf(m.DSCP), choiceOf(m.SrcMAC), choiceOf(m.DstMAC), choiceOf(m.From)
	r.site = choiceOf(m.Site)
	protos := m.Proto
	if len(protos) == 0 && m.hasPorts() {
		protos = protosWithPorts
	}
	r.proto = spansOf(protos, func(p Proto) (number, number) { return number(p), number(p) })
	if len(m.Src)+len(m.Dst) > 0 {
		ipv4, ipv6 := m.families()
		r.src, r.dst = addressSpans(m.Src, ipv4, ipv6), addressSpans(m.Dst, ipv4, ipv6)
	}
	return r
}

func (r *reach) covers(other *reach) bool {
	return r.mark.Mask&^other.mark.Mask == 0 && other.mark.Value&r.mark.Mask == r.mark.Value &&
		strings.HasPrefix(other.cgroup, r.cgroup) &&
		r.dst.mayCover(other.dst) && r.src.mayCover(other.src) &&
		r.proto.covers(other.proto) && r.sport.covers(other.sport) && r.dport.covers(other.dport) &&
		r.dst.covers(other.dst) && r.src.covers(other.src) &&
		r.dscp.covers(other.dscp) && r.from.covers(other.from) && r.site.covers(other.site) &&
		r.srcMAC.covers(other.srcMAC) && r.dstMAC.covers(other.dstMAC)
}

// A choice is the values that a matcher accepts. An empty one is no condition.
type choice[T comparable] map[T]bool

func choiceOf[T comparable](values []T) choice[T] {
	accepted := make(choice[T], len(values))
	for _, value := range values {
		accepted[value] = true
	}
	return accepted
}

func (c choice[T]) covers(other choice[T]) bool {
	if len(c) == 0 {
		return true
	}
	for value := range other {
		if !c[value] {
			return false
		}
	}
	return len(other) > 0
}

func portSpans(ranges []PortRange) spans[number] {
	return spansOf(ranges, func(r PortRange) (number, number) { return number(r.First), number(r.Last) })
}

// addressSpans keeps the prefixes of the given families; no prefixes means all.
func addressSpans(prefixes []netip.Prefix, ipv4, ipv6 bool) spans[netip.Addr] {
	if len(prefixes) == 0 {
		prefixes = allAddresses
	}
	kept := slices.DeleteFunc(slices.Clone(prefixes), func(p netip.Prefix) bool {
		return (!ipv4 || !p.Addr().Is4()) && (!ipv6 || !p.Addr().Is6())
	})
	return spansOf(kept, prefixBounds)
}

func prefixBounds(prefix netip.Prefix) (first, last netip.Addr) {
	first = prefix.Masked().Addr()
	raw := first.AsSlice()
	for i := range raw {
		raw[i] |= 0xff >> max(prefix.Bits()-8*i, 0)
	}
	last, _ = netip.AddrFromSlice(raw)
	return first, last
}
