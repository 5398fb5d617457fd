package policy

import (
	"cmp"
	"regexp"
	"strings"
)

var ruleNamePattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)

func (l Limit) checkRule(nesting Nesting, index int, direction Direction) *InvalidError {
	rule, above := l.Rules[index], l.above(nesting, index)
	if rule.IsZero() && (rule.Exempt || rule.Joins != "") {
		all := names(matchKeys)
		return invalid("", "has no matcher and would take all traffic: add %s or %s", strings.Join(all[:len(all)-1], ", "), all[len(all)-1])
	}
	if err := rule.checkMatch(direction); err != nil {
		return err
	}
	if rule.Exempt && rule.Quota.Free {
		return invalid("free", "has no effect on an exempt rule: remove it, or remove exempt")
	} else if rule.Exempt {
		if extra := rule.settings(); len(extra) > 0 {
			return invalid(extra[0].Key, "%s has no effect on an exempt rule: remove it, or remove exempt", extra[0].Values[0])
		}
		return nil
	}
	if err := rule.checkBuckets(l.Mode); err != nil {
		return err
	}
	if !rule.Per.IsZero() && rule.Flow.Rate.IsZero() && above.Flow.Rate.IsZero() && !nesting.HasChildren(index) {
		return perWithoutRate(rule.Per)
	}
	isDivided := !rule.Shared.Rate.IsZero() || rule.isShare()
	return cmp.Or(l.checkShare(rule.Buckets, above.Shared.Rate), l.checkShareBy(rule.ShareBy, isDivided), l.checkNesting(rule))
}

func (m Match) checkMatch(direction Direction) *InvalidError {
	if len(m.From) > 0 && direction == Ingress {
		return invalid("from", "%s cannot match at ingress, where a packet has not been forwarded yet: match by src or src-mac", m.From[0])
	}
	for _, proto := range m.Proto {
		if m.hasPorts() && !proto.HasPorts() {
			return invalid("proto", "%s has no ports: remove sport and dport, or give %[1]s a rule of its own", proto)
		}
	}
	if ipv4, ipv6 := m.families(); !ipv4 && !ipv6 {
		return invalid("dst", "and src have no address family in common, so no packet can match: make both IPv4 or both IPv6")
	}
	return nil
}

// inheritsPer reports whether the rule has flow buckets that the target's Per groups.
func (r Rule) inheritsPer() bool { return !r.Flow.Rate.IsZero() && r.Per.IsZero() }

func perWithoutRate(per Per) *InvalidError {
	return invalid("per", "%s has no flow-rate to apply to: add one, or set per to none", per)
}

// checkNesting refuses a second leaky bucket on the path of the rule's packets.
// The zero Rule stands for the packets that match no rule.
func (l Limit) checkNesting(rule Rule) *InvalidError {
	if l.Mode != Leaky {
		return nil
	}
	const advice = "and leaky buckets may not nest: keep one of the two, or use mode shape"
	outer := "rate"
	if l.Shared.Rate.IsZero() {
		outer = "flow-rate"
	}
	shared, flow := rule.Shared.Rate, rule.Flow.Rate
	switch hasShared, hasFlow := !l.Shared.Rate.IsZero(), !l.Flow.Rate.IsZero(); {
	case hasShared && hasFlow:
		return invalid("flow-rate", "%s is combined with a rate, %s", l.Flow.Rate, advice)
	case !shared.IsZero() && !flow.IsZero():
		return invalid("flow-rate", "%s is combined with a rate, %s", flow, advice)
	case !shared.IsZero() && (hasShared || hasFlow):
		return invalid("rate", "%s is combined with the target's %s, %s", shared, outer, advice)
	case !flow.IsZero() && hasShared:
		return invalid("flow-rate", "%s is combined with the target's rate, %s", flow, advice)
	}
	return nil
}
