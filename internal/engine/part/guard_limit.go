package part

import (
	"slices"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// mostGuardedFlows keeps a huge max-flows from taking its memory twice.
const mostGuardedFlows = 65536

// guardConfig gives the guard a table of flows only if it has a flow rate to hold.
func guardConfig(main maps.Config) maps.Config {
	guard := maps.Config{
		Resolved: guardLimit(main.Resolved), Serial: main.Serial, UsageName: main.UsageName, Guarding: maps.Guarding{IsGuard: true},
		Parents: maps.ParentConfig{Direction: main.Parents.Direction},
	}
	configs := map[string]maps.RuleConfig{}
	for i, rule := range main.Resolved.Rules {
		configs[rule.Name] = main.Rules[i]
	}
	for _, rule := range guard.Resolved.Rules {
		guard.Rules = append(guard.Rules, configs[rule.Name])
	}
	for buckets := range guard.Resolved.AllBuckets() {
		if buckets.Flow.IsOn() {
			guard.MaxFlows = min(main.MaxFlows, mostGuardedFlows)
		}
	}
	return guard
}

// prepaidFor says which quotas a limiter prepays for its guard. One that the guard lacks would pile up.
func prepaidFor(guard policy.Resolved) maps.Guarding {
	return maps.Guarding{
		PrepaysTarget: !guard.Quota.IsZero(), PrepaysRules: slices.ContainsFunc(guard.Rules, hasQuota), PrepaysGroup: guard.Group.Name != "",
	}
}

func hasQuota(rule policy.ResolvedRule) bool { return !rule.Quota.Allowance.IsZero() }

// guardLimit polices each of a limit's rates and quotas that is sure to apply to a packet, as seen from outside
// the sandbox. An honest sandbox loses nothing to it.
func guardLimit(resolved policy.Resolved) policy.Resolved {
	guard := policy.Resolved{ResolvedBuckets: guardBuckets(resolved, resolved.ResolvedBuckets, 1), Line: resolved.Line, Group: resolved.Group}
	resolved.Rules = inMatchOrder(resolved)
	// After a rule that it cannot see, any packet may be that rule's.
	isSure, needed := true, 0
	unseen := slices.IndexFunc(resolved.Rules, isUnseen)
	holdsRuleQuotas := unseen < 0 || !slices.ContainsFunc(resolved.Rules[unseen:], hasQuota) // all are prepaid, or none
	for _, rule := range resolved.Rules {
		isSure = isSure && !isUnseen(rule)
		if isExemptUnseen(rule) || !isSure && rule.Flow.IsOn() {
			guard.Flow = policy.ResolvedBucket{}
		}
		if isExemptUnseen(rule) {
			guard.Group = policy.ResolvedGroup{}
		}
		// Nor can it tell the packets that the target's quota must not block.
		if isExemptUnseen(rule) || isUnseen(rule) && rule.Quota.Spares() {
			guard.Quota, guard.Slowed = policy.Quota{}, policy.ResolvedBucket{}
		}
		if isUnseen(rule) {
			continue
		}
		guarded := policy.ResolvedRule{Name: rule.Name, Match: rule.Match, Exempt: rule.Exempt}
		if isSure || rule.Match.IsZero() {
			guarded.ResolvedBuckets, guarded.Parent = guardBuckets(resolved, rule.ResolvedBuckets, 2), rule.Parent
		}
		if !holdsRuleQuotas {
			guarded.Quota, guarded.Slowed = policy.Quota{}, policy.ResolvedBucket{}
		}
		if rule.Quota.Spares() {
			guarded.Quota = rule.Quota
		}
		if guard.Rules = append(guard.Rules, guarded); rule.Exempt || countOf(guarded.ResolvedBuckets) > 0 || guarded.Parent != "" {
			needed = len(guard.Rules)
		}
	}
	guard.Rules = guard.Rules[:needed]
	return guard
}

// inMatchOrder returns the rules as they are tried, and then those that have no matcher.
func inMatchOrder(resolved policy.Resolved) (rules []policy.ResolvedRule) {
	for _, i := range resolved.MatchOrder() {
		rules = append(rules, resolved.Rules[i])
	}
	return append(rules, slices.DeleteFunc(slices.Clone(resolved.Rules), func(rule policy.ResolvedRule) bool { return !rule.Match.IsZero() })...)
}

// isUnseen reports whether a rule matches by something that the guard does not know of a packet.
func isUnseen(rule policy.ResolvedRule) bool {
	return !rule.Match.IsInHeaders()
}

func isExemptUnseen(rule policy.ResolvedRule) bool { return rule.Exempt && isUnseen(rule) }

// guardBuckets takes the buckets of the target or of a rule, whose packets may wait in so many queues.
func guardBuckets(resolved policy.Resolved, own policy.ResolvedBuckets, queues uint64) policy.ResolvedBuckets {
	var wait uint64
	for buckets := range resolved.AllBuckets() {
		wait = max(wait, uint64(buckets.Shared.LongestWait()), uint64(buckets.Flow.LongestWait()))
	}
	guard := policy.ResolvedBuckets{Shared: guardBucket(own.Shared, queues*wait), Per: own.Per, Quota: own.Quota}
	if own.Slowed.IsOn() {
		// What was admitted at one of the two rates may leave once the other holds.
		guard.Slowed = guardBucket(own.Slowed, queues*max(wait, uint64(own.Slowed.LongestWait())))
		if guard.Slowed.Burst.Amount += guard.Shared.Burst.Amount; guard.Shared.IsOn() {
			guard.Shared.Burst = guard.Slowed.Burst
		}
	}
	// A subscriber's plan takes the place of a flow rate.
	if resolved.Subscribers.IsZero() {
		guard.Flow = guardBucket(own.Flow, 2*wait)
	}
	return guard
}

// guardBucket has a burst for all that an honest sandbox can send ahead of a rate: the bucket's own
// burst, a wait, behind which packets may leave together, and offloaded packets from two CPUs at once.
func guardBucket(bucket policy.ResolvedBucket, waitNs uint64) policy.ResolvedBucket {
	const offloadedBytes, offloadedPackets = 2 * (72 << 10), 2 * 64
	if !bucket.IsOn() {
		return policy.ResolvedBucket{}
	}
	burst := policy.Size{Amount: offloadedBytes, Unit: policy.Bytes}
	if bucket.Rate.Packets {
		burst = policy.Size{Amount: offloadedPackets, Unit: policy.Packets}
	}
	burst.Amount += bucket.Burst.Tokens(bucket.Rate) + policy.Size{Amount: waitNs, Unit: policy.Nanoseconds}.Tokens(bucket.Rate)
	return policy.ResolvedBucket{Rate: bucket.Rate, Mode: policy.Police, Burst: burst}
}

// countLimits counts a limit's rates and quotas.
func countLimits(resolved policy.Resolved) (count int) {
	for buckets := range resolved.AllBuckets() {
		count += countOf(buckets)
	}
	return count
}

func countOf(buckets policy.ResolvedBuckets) int {
	return len(slices.DeleteFunc([]bool{buckets.Shared.IsOn(), buckets.Flow.IsOn(), !buckets.Quota.IsZero()}, func(isOn bool) bool { return !isOn }))
}
