package model

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/nettb/nettb/policy"
)

// fate is what becomes of a probe. A later one is stricter.
type fate int

const (
	passes fate = iota
	isHeld
	isBlocked
)

func (f fate) String() string { return [...]string{"pass", "be held", "be blocked"}[f] }

// probe is a short burst of UDP packets through one place.
type probe struct {
	place
	from, to       netip.AddrPort
	srcMAC, dstMAC string
}

// predict says what becomes of a probe, and which quotas it spends.
func (m *model) predict(p probe, used func(countName) uint64) (result fate, spends []countName) {
	limit := m.now(p.place).limit().WithoutPercentages()
	subscriber := m.planFor(p, limit.Subscribers)
	chain := chainOf(limit, func(match policy.Match) bool { return p.matches(match, subscriber) })
	rule := append(chain, policy.Rule{})[0]
	if rule.Exempt {
		return passes, nil
	}
	var group policy.Limit
	if limit.Group != "" {
		group = m.groups[p.direction]
	}
	var ruleFlow policy.Rate
	rates := []policy.Rate{limit.Shared.Rate, group.Shared.Rate}
	for _, level := range chain {
		rates, ruleFlow = append(rates, level.Shared.Rate), cmp.Or(ruleFlow, level.Flow.Rate)
	}
	rates = append(rates, subscriber.rates(limit, ruleFlow)...)
	result, spends = subscriber.admits(subscriberCount(limit.Subscribers.File), rule.Quota.Free, used)
	for i, owner := range slices.Concat([]policy.Rule{{Buckets: group.Buckets}, {Buckets: limit.Buckets}}, chain) {
		if at, quota := p.place, owner.Quota; !quota.Allowance.IsZero() && !rule.Quota.Free {
			if i == 0 {
				at.name = groupName
			} else if i == 1 && rule.Quota.Spares() {
				quota.Over = rule.Quota.Over
			}
			spends = append(spends, countOf(at, owner.Name, quota))
			if isUsedUp := used(spends[len(spends)-1]) >= quota.Allowance.Amount.Amount; isUsedUp && quota.Holds() {
				if rates = append(rates, quota.Over.Rate()); quota.Over.Rate().IsZero() {
					result = isBlocked
				}
			}
		}
	}
	if slices.ContainsFunc(rates, func(rate policy.Rate) bool { return !rate.IsZero() && !rate.Packets && rate.PerSecond <= fastestTight }) {
		result = max(result, isHeld)
	}
	if limit.Observe {
		return passes, spends
	}
	return result, spends
}

// admits says whether a plan blocks a probe, and whether that spends its quota.
func (p plan) admits(of countName, isFree bool, used func(countName) uint64) (result fate, spends []countName) {
	if p.quota > 0 && !isFree {
		spends = []countName{of}
	}
	if p.isSuspended || spends != nil && used(of) >= p.quota {
		result = isBlocked
	}
	return result, spends
}

// rates are those of a probe's flow, plan and site. A plan takes the place of the target's flow rate.
func (p plan) rates(limit policy.Limit, ruleFlow policy.Rate) []policy.Rate {
	if p == (plan{}) {
		return []policy.Rate{cmp.Or(ruleFlow, limit.Flow.Rate)}
	}
	rates := []policy.Rate{ruleFlow}
	if rate, _ := policy.ParseRate(p.rate); !p.isBoosted {
		rates = append(rates, rate)
	}
	if limit.Subscribers.Sites != "" && p.site == "north" {
		rates = append(rates, policy.Rate{PerSecond: fastestTight})
	}
	return rates
}

// matches is false for from, mark and cgroup, whose samples name other traffic than a probe.
func (p probe) matches(match policy.Match, subscriber plan) bool {
	return len(match.From) == 0 && match.Mark.IsZero() && match.Cgroup == "" &&
		admits(match.Src, func(prefix netip.Prefix) bool { return prefix.Contains(p.from.Addr()) }) &&
		admits(match.Dst, func(prefix netip.Prefix) bool { return prefix.Contains(p.to.Addr()) }) &&
		admits(match.Sport, func(ports policy.PortRange) bool { return ports.First <= p.from.Port() && p.from.Port() <= ports.Last }) &&
		admits(match.Dport, func(ports policy.PortRange) bool { return ports.First <= p.to.Port() && p.to.Port() <= ports.Last }) &&
		admits(match.Proto, func(proto policy.Proto) bool { return proto.String() == "udp" }) &&
		admits(match.DSCP, func(dscp policy.DSCP) bool { return dscp == 0 }) &&
		admits(match.SrcMAC, func(mac policy.MAC) bool { return mac.String() == p.srcMAC }) &&
		admits(match.DstMAC, func(mac policy.MAC) bool { return mac.String() == p.dstMAC }) &&
		admits(match.User, func(user policy.User) bool { return user == "root" }) &&
		(len(match.When) == 0 || policy.Schedule(match.When).Holds(time.Now())) &&
		admits(match.Site, func(site policy.SiteName) bool { return string(site) == subscriber.site })
}

func admits[T any](list []T, matches func(T) bool) bool {
	return len(list) == 0 || slices.ContainsFunc(list, matches)
}

// planFor returns the plan that a probe meets, if any.
func (m *model) planFor(p probe, of policy.Subscribers) plan {
	found, isByDst := m.plans[of.File].plan, of.SideAt(p.direction) == policy.SubscriberDst
	isOwn := isByDst == (p.direction == policy.Egress)
	if found.isByMAC {
		isOwn = isByDst && p.dstMAC == subscriberMAC || !isByDst && p.srcMAC == subscriberMAC
	}
	if !isOwn {
		return plan{}
	}
	return found
}
