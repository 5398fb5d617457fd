package loader

import (
	"slices"

	"github.com/nettb/nettb/internal/qdisc"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// wouldStall reports whether a bucket speeds up a lot while packets wait in fq for a distant stamp.
// fq serves no flow before its first packet is due, whatever the stamps of those behind it.
// It must be asked before the switch, after which flows forget their old stamps.
func (s *step) wouldStall(set *maps.Set) bool {
	if s.previous == nil || s.config.Plan.Waiter != policy.FQ || s.config.Plan.Observe {
		return false
	}
	old, err := s.previous.config()
	if err != nil || old.Plan.Observe {
		return false
	}
	faster := fasterBuckets(old.Plan, s.config.Plan)
	if len(faster) == 0 {
		return false
	}
	flows, _ := set.Flows(old)
	soon := maps.Now() + qdisc.LongestStall
	return slices.ContainsFunc(flows, func(flow maps.Flow) bool {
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
		(!to.Waits() || to.Rate.Packets != from.Rate.Packets || to.Rate.PerSecond > qdisc.LargeChange*from.Rate.PerSecond)
}

func (s *step) emptyQueues(queue qdisc.Queue) error {
	for _, post := range s.at.posts {
		lost, err := qdisc.Empty(post.device, queue)
		if err != nil {
			return err
		}
		s.next.LostPackets += int64(lost)
	}
	return nil
}
