package policy

import (
	"net/netip"
	"slices"
	"strings"
)

// An axis is a field of a packet as a limit's rules see it: for each value, the rules that accept it.
// Values that no rule tells apart have one set between them.
type axis []ruleSet

func axisOf(sets ...ruleSet) axis {
	seen := map[ruleSet]bool{}
	return slices.DeleteFunc(sets, func(set ruleSet) bool {
		isRepeated := seen[set]
		seen[set] = true
		return isRepeated
	})
}

// packetKinds returns the axes of each kind of packet: IPv4 and IPv6 with ports and without, and what
// is not IP. Within a kind, any value of one axis can go with any value of another.
func packetKinds(rules []Rule) (kinds [][]axis) {
	notIP := axis{rulesWhere(rules, func(r *Rule) bool { return len(r.Src)+len(r.Dst)+len(r.Proto)+len(r.DSCP) == 0 && !r.hasPorts() })}
	ports := span[number]{0, 1<<16 - 1}
	var protos []ruleSet
	for _, proto := range protosWithPorts {
		protos = append(protos, rulesWhere(rules, func(r *Rule) bool { return len(r.Proto) == 0 || slices.Contains(r.Proto, proto) }))
	}
	withPorts := []axis{
		axisOf(protos...),
		sweep(rules, ports, func(r *Rule) []PortRange { return r.Sport }, portSpan),
		sweep(rules, ports, func(r *Rule) []PortRange { return r.Dport }, portSpan),
	}
	// A later fragment has no ports, whatever its protocol.
	withoutPorts := []axis{
		{rulesWhere(rules, func(r *Rule) bool { return !r.hasPorts() })},
		sweep(rules, span[number]{0, 255}, func(r *Rule) []Proto { return r.Proto }, numberSpan),
	}
	dscp := sweep(rules, span[number]{0, number(len(dscpNames) - 1)}, func(r *Rule) []DSCP { return r.DSCP }, numberSpan)
	common := append(markAxes(rules), cgroupAxis(rules), senderAxis(rules))
	// The values of any other matcher are taken as names, of which a packet has one at most.
	for _, key := range matchKeys {
		if !slices.Contains([]string{"src", "dst", "proto", "sport", "dport", "dscp", "mark", "cgroup", "from"}, key.Name) {
			common = append(common, nameAxis(rules, func(r *Rule) []string { return key.get(r.holder()) }))
		}
	}

	for _, zero := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		family := prefixSpan(netip.PrefixFrom(zero, 0))
		ip := []axis{
			sweep(rules, family, func(r *Rule) []netip.Prefix { return r.Src }, prefixSpan),
			sweep(rules, family, func(r *Rule) []netip.Prefix { return r.Dst }, prefixSpan),
			dscp,
		}
		kinds = append(kinds, slices.Concat(withoutPorts, ip, common), slices.Concat(withPorts, ip, common))
	}
	return append(kinds, append([]axis{notIP}, common...))
}

// markAxes has an axis for each bit that a rule tests.
func markAxes(rules []Rule) (axes []axis) {
	for bit := uint32(1); bit != 0; bit <<= 1 {
		unset := rulesWhere(rules, func(r *Rule) bool { return r.Mark.Value&r.Mark.Mask&bit == 0 })
		set := rulesWhere(rules, func(r *Rule) bool { return ^r.Mark.Value&r.Mark.Mask&bit == 0 })
		if set != unset {
			axes = append(axes, axis{unset, set})
		}
	}
	return axes
}

func cgroupAxis(rules []Rule) axis {
	sets := []ruleSet{rulesWhere(rules, func(r *Rule) bool { return r.Cgroup == "" })}
	for _, inner := range rules {
		if inner.Cgroup != "" {
			sets = append(sets, rulesWhere(rules, func(r *Rule) bool {
				below, isUnder := strings.CutPrefix(inner.Cgroup, r.Cgroup)
				return isUnder && (below == "" || below[0] == '/')
			}))
		}
	}
	return axisOf(sets...)
}

// nameAxis is for a field with more values than rules can list.
func nameAxis[T comparable](rules []Rule, names func(*Rule) []T) axis {
	_, sets := setsByName(rules, names)
	return axisOf(sets...)
}

// setsByName returns each name that a rule lists, with the rules that accept it. A last set is for all other names.
func setsByName[T comparable](rules []Rule, names func(*Rule) []T) (listed []T, sets []ruleSet) {
	others, index := rulesWhere(rules, func(r *Rule) bool { return len(names(r)) == 0 }), map[T]int{}
	for i := range rules {
		for _, name := range names(&rules[i]) {
			if _, isKnown := index[name]; !isKnown {
				index[name], listed, sets = len(sets), append(listed, name), append(sets, others)
			}
			sets[index[name]].put(i, true)
		}
	}
	return listed, append(sets, others)
}

// senderAxis lets a pattern accept the plain names that it covers. Two patterns that differ count as
// having nothing in common.
func senderAxis(rules []Rule) axis {
	const mostComparisons = 1 << 20
	isPattern := func(s Sender) bool { return strings.ContainsAny(s.Owner+s.Interface, "*?[") }
	senders, sets := setsByName(rules, func(r *Rule) []Sender { return r.From })
	left := mostComparisons
	for i, pattern := range senders {
		if !isPattern(pattern) || left <= 0 {
			continue
		}
		left -= len(senders)
		for j, sender := range senders {
			if pattern.Covers(Target(sender)) && !isPattern(sender) {
				sets[j].unite(&sets[i])
			}
		}
	}
	return axisOf(sets...)
}
