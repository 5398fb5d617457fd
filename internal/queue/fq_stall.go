package queue

import (
	"slices"

	"github.com/nettb/nettb/internal/datapath"
	"github.com/nettb/nettb/policy"
)

// fqWouldStall reports whether a bucket speeds up a lot while packets wait for a distant stamp. fq
// serves no flow before its first packet is due, whatever the stamps of those behind it.
func fqWouldStall(old, next datapath.Config, readFlows func() []datapath.Flow) bool {
	if next.Plan.Waiter != policy.FQ || old.Plan.Observe {
		return false
	}
	faster := fasterBuckets(old.Plan, next.Plan)
	if len(faster) == 0 {
		return false
	}
	soon := datapath.Now() + longestStall
	return slices.ContainsFunc(readFlows(), func(flow datapath.Flow) bool {
		return flow.DepartsAt > soon && (faster[""] || faster[flow.Rule])
	})
}

// fasterBuckets names the rules whose packets will wait much less. The target's name is empty.
func fasterBuckets(from, to policy.Plan) map[string]bool {
	now := map[string]policy.PlannedBuckets{"": to.PlannedBuckets}
	for _, rule := range to.Rules {
		now[rule.Name] = rule.PlannedBuckets
	}
	faster := map[string]bool{}
	for _, rule := range append(from.Rules, policy.PlannedRule{PlannedBuckets: from.PlannedBuckets}) {
		if speedsUp(rule.Shared, now[rule.Name].Shared) || speedsUp(rule.Flow, now[rule.Name].Flow) {
			faster[rule.Name] = true
		}
	}
	return faster
}

func speedsUp(from, to policy.PlannedBucket) bool {
	return from.Waits() &&
		(!to.Waits() || to.Rate.Packets != from.Rate.Packets || to.Rate.PerSecond > largeChange*from.Rate.PerSecond)
}
