package part

import (
	"slices"

	"github.com/nettb/nettb/internal/datapath"
	"github.com/nettb/nettb/policy"
)

// mostGuardedFlows keeps a huge max-flows from taking its memory twice.
const mostGuardedFlows = 65536

// guardConfig gives the guard a table of flows only if it has a flow rate to hold.
func guardConfig(main datapath.Config) datapath.Config {
	guard := datapath.Config{Plan: guardPlan(main.Plan), Serial: main.Serial, Owner: main.Owner, Guarding: datapath.Guarding{IsGuard: true}}
	for i, rule := range main.Plan.Rules {
		if !isUnseen(rule) && len(guard.Rules) < len(guard.Plan.Rules) {
			guard.Rules = append(guard.Rules, main.Rules[i])
		}
	}
	for buckets := range guard.Plan.AllBuckets() {
		if buckets.Flow.IsOn() {
			guard.MaxFlows = min(main.MaxFlows, mostGuardedFlows)
		}
	}
	return guard
}

// prepaidFor says which quotas a limiter prepays for its guard. One that the guard lacks would pile up.
func prepaidFor(guard policy.Plan) datapath.Guarding {
	return datapath.Guarding{PrepaysTarget: !guard.Quota.IsZero(), PrepaysRules: slices.ContainsFunc(guard.Rules, hasQuota)}
}

func hasQuota(rule policy.PlannedRule) bool { return !rule.Quota.IsZero() }

// guardPlan polices each of a plan's rates and quotas that is sure to apply to a packet, as seen from outside
// the sandbox. An honest sandbox loses nothing to it.
func guardPlan(plan policy.Plan) policy.Plan {
	guard := policy.Plan{PlannedBuckets: guardBuckets(plan, plan.PlannedBuckets, 1), Line: plan.Line}
	// After a rule that it cannot see, any packet may be that rule's.
	isSure, needed := true, 0
	unseen := slices.IndexFunc(plan.Rules, isUnseen)
	holdsRuleQuotas := unseen < 0 || !slices.ContainsFunc(plan.Rules[unseen:], hasQuota) // all are prepaid, or none
	for _, rule := range plan.Rules {
		isSure = isSure && !isUnseen(rule)
		if isExemptUnseen(rule) || !isSure && rule.Flow.IsOn() {
			guard.Flow = policy.PlannedBucket{}
		}
		if isExemptUnseen(rule) {
			guard.Quota, guard.Slowed = policy.Quota{}, policy.PlannedBucket{}
		}
		if isUnseen(rule) {
			continue
		}
		guarded := policy.PlannedRule{Name: rule.Name, Match: rule.Match, Exempt: rule.Exempt}
		if isSure {
			guarded.PlannedBuckets = guardBuckets(plan, rule.PlannedBuckets, 2)
		}
		if !holdsRuleQuotas {
			guarded.Quota, guarded.Slowed = policy.Quota{}, policy.PlannedBucket{}
		}
		if guard.Rules = append(guard.Rules, guarded); rule.Exempt || countOf(guarded.PlannedBuckets) > 0 {
			needed = len(guard.Rules)
		}
	}
	guard.Rules = guard.Rules[:needed]
	return guard
}

// isUnseen reports whether a rule matches by something that the guard does not know of a packet.
func isUnseen(rule policy.PlannedRule) bool {
	return !rule.Match.Mark.IsZero() || rule.Match.Cgroup != "" || len(rule.Match.From)+len(rule.Match.Site) > 0
}

func isExemptUnseen(rule policy.PlannedRule) bool { return rule.Exempt && isUnseen(rule) }

// guardBuckets takes the buckets of the target or of a rule, whose packets may wait in so many queues.
func guardBuckets(plan policy.Plan, own policy.PlannedBuckets, queues uint64) policy.PlannedBuckets {
	var wait uint64
	for buckets := range plan.AllBuckets() {
		wait = max(wait, uint64(buckets.Shared.LongestWait()), uint64(buckets.Flow.LongestWait()))
	}
	guard := policy.PlannedBuckets{Shared: guardBucket(own.Shared, queues*wait), Per: own.Per, Quota: own.Quota}
	if own.Slowed.IsOn() {
		// What was admitted at one of the two rates may leave once the other holds.
		guard.Slowed = guardBucket(own.Slowed, queues*max(wait, uint64(own.Slowed.LongestWait())))
		if guard.Slowed.Burst.Amount += guard.Shared.Burst.Amount; guard.Shared.IsOn() {
			guard.Shared.Burst = guard.Slowed.Burst
		}
	}
	// A subscriber's plan takes the place of a flow rate.
	if plan.Subscribers.IsZero() {
		guard.Flow = guardBucket(own.Flow, 2*wait)
	}
	return guard
}

// guardBucket has a burst for all that an honest sandbox can send ahead of a rate: the bucket's own
// burst, a wait, behind which packets may leave together, and offloaded packets from two CPUs at once.
func guardBucket(bucket policy.PlannedBucket, waitNs uint64) policy.PlannedBucket {
	const offloadedBytes, offloadedPackets = 2 * (72 << 10), 2 * 64
	if !bucket.IsOn() {
		return policy.PlannedBucket{}
	}
	burst := policy.Size{Amount: offloadedBytes, Unit: policy.Bytes}
	if bucket.Rate.Packets {
		burst = policy.Size{Amount: offloadedPackets, Unit: policy.Packets}
	}
	burst.Amount += bucket.Burst.Tokens(bucket.Rate) + policy.Size{Amount: waitNs, Unit: policy.Nanoseconds}.Tokens(bucket.Rate)
	return policy.PlannedBucket{Rate: bucket.Rate, Mode: policy.Police, Burst: burst}
}

// countLimits counts a plan's rates and quotas.
func countLimits(plan policy.Plan) (count int) {
	for buckets := range plan.AllBuckets() {
		count += countOf(buckets)
	}
	return count
}

func countOf(buckets policy.PlannedBuckets) int {
	return len(slices.DeleteFunc([]bool{buckets.Shared.IsOn(), buckets.Flow.IsOn(), !buckets.Quota.IsZero()}, func(isOn bool) bool { return !isOn }))
}
