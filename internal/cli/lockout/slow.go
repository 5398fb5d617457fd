package lockout

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// Below these rates the echo of a key lags, and a screen of text takes seconds.
const (
	fewestBits    = 64_000
	fewestPackets = 20
)

// Chokes returns the rate that a change would hold the connection to, if that is too slow to type
// at and slower than it is now.
func (c Connection) Chokes(change loader.Change) (policy.Rate, bool) {
	if change.Target.Kind != policy.Interface || !slices.Contains(c.Interfaces, change.Target.Interface) {
		return policy.Rate{}, false
	}
	after := c.slowest(change.After, change.Direction)
	return after, ease(after) < min(1, ease(c.slowest(change.Before, change.Direction)))
}

// ChokesOverQuota is Chokes for when all quotas are used up.
func (c Connection) ChokesOverQuota(change loader.Change) bool {
	change.Before, change.After = usedUp(change.Before), usedUp(change.After)
	_, chokes := c.Chokes(change)
	return chokes
}

// usedUp gives a limit the rates that its quotas would leave, with the lowest there is for one that blocks.
func usedUp(limit *policy.Limit) *policy.Limit {
	if limit == nil {
		return nil
	}
	slow := func(buckets *policy.Buckets) {
		if buckets.Quota.Holds() {
			buckets.Shared.Rate = cmp.Or(buckets.Quota.Over.Rate(), policy.Rate{PerSecond: 1})
		}
	}
	limit = new(limit.Clone())
	slow(&limit.Buckets)
	for i := range limit.Rules {
		rule := &limit.Rules[i]
		slow(&rule.Buckets)
		rule.Exempt = rule.Exempt || rule.Quota.Spares() && ease(rule.Shared.Rate) >= 1
	}
	return limit
}

// ease divides a rate by the lowest one that is usable, so under 1 is too slow.
func ease(rate policy.Rate) float64 {
	switch {
	case rate.IsZero():
		return math.Inf(1)
	case rate.Packets:
		return float64(rate.PerSecond) / fewestPackets
	default:
		return float64(rate.PerSecond) / fewestBits
	}
}

// slowest returns the lowest rate that a limit may put on the connection, or none.
func (c Connection) slowest(limit *policy.Limit, direction policy.Direction) policy.Rate {
	if limit == nil || limit.Observe {
		return policy.Rate{}
	}
	src, dst := c.Server, c.Client
	if direction == policy.Ingress {
		src, dst = dst, src
	}
	rates, isDecided := []policy.Rate{{}}, false
	for _, rule := range limit.Rules {
		if isDecided || !headersMatch(rule.Match, src, dst) {
			continue
		}
		if isDecided = needsOnlyHeaders(rule.Match); !rule.Exempt {
			rates = append(rates, limit.Shared.Rate, rule.Shared.Rate, cmp.Or(rule.Flow.Rate, limit.Flow.Rate))
		}
	}
	if !isDecided {
		rates = append(rates, limit.Shared.Rate, limit.Flow.Rate)
	}
	return slices.MinFunc(rates, func(a, b policy.Rate) int { return cmp.Compare(ease(a), ease(b)) })
}

func headersMatch(match policy.Match, src, dst netip.AddrPort) bool {
	admits := func(prefixes []netip.Prefix, ports []policy.PortRange, end netip.AddrPort) bool {
		hasAddress := func(p netip.Prefix) bool { return p.Contains(end.Addr()) }
		hasPort := func(r policy.PortRange) bool { return r.First <= end.Port() && end.Port() <= r.Last }
		return (len(prefixes) == 0 || slices.ContainsFunc(prefixes, hasAddress)) && (len(ports) == 0 || slices.ContainsFunc(ports, hasPort))
	}
	return admits(match.Src, match.Sport, src) && admits(match.Dst, match.Dport, dst) &&
		(len(match.Proto) == 0 || slices.Contains(match.Proto, unix.IPPROTO_TCP))
}

// needsOnlyHeaders is false for a rule that also asks for something unknown here, such as a mark.
// The connection may then match the rule or not.
func needsOnlyHeaders(match policy.Match) bool {
	match.Src, match.Dst, match.Proto, match.Sport, match.Dport = nil, nil, nil, nil, nil
	return len(policy.Rule{Match: match}.Settings()) == 0
}
