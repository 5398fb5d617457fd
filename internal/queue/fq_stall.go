package queue

import (
	"slices"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// fqWouldStall reports whether a bucket speeds up a lot while packets wait for a distant stamp. fq
// serves no flow before its first packet is due, whatever the stamps of those behind it.
func fqWouldStall(old, next maps.Config, readFlows func() []maps.Flow) bool {
	if next.Resolved.Qdisc != policy.FQ || old.Resolved.Observe {
		return false
	}
	faster := fasterBuckets(old.Resolved, next.Resolved)
	if len(faster) == 0 {
		return false
	}
	soon := maps.Now() + longestStall
	return slices.ContainsFunc(readFlows(), func(flow maps.Flow) bool {
		return flow.DepartsAt > soon && (faster[""] || faster[flow.Rule])
	})
}

// fasterBuckets names the rules whose packets will wait much less. The target's name is empty.
func fasterBuckets(from, to policy.Resolved) map[string]bool {
	now := map[string]policy.ResolvedBuckets{"": to.ResolvedBuckets}
	for _, rule := range to.Rules {
		now[rule.Name] = rule.ResolvedBuckets
	}
	faster := map[string]bool{}
	for _, rule := range append(from.Rules, policy.ResolvedRule{ResolvedBuckets: from.ResolvedBuckets}) {
		if speedsUp(rule.Shared, now[rule.Name].Shared) || speedsUp(rule.Flow, now[rule.Name].Flow) {
			faster[rule.Name] = true
		}
	}
	return faster
}

func speedsUp(from, to policy.ResolvedBucket) bool {
	return from.Waits() &&
		(!to.Waits() || to.Rate.Packets != from.Rate.Packets || to.Rate.PerSecond > largeChange*from.Rate.PerSecond)
}
