package top

import (
	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/policy"
)

// otherTraffic stands in the place of a rule's name, which cannot look like it.
const otherTraffic = "(other)"

// meterOfOthers is the share of all other traffic. It is worked out from the meters of a divided
// target and its rules, once those have their paces.
func meterOfOthers(resolved policy.Resolved, meters []meter, before meter) meter {
	paces := map[string]flows.Pace{}
	for _, m := range meters {
		paces[m.rule] = m.pace
	}
	others := meters[0]
	others.rule, others.buckets, others.history = otherTraffic, policy.ResolvedBuckets{Share: resolved.Share}, nil
	if len(meters[0].history) > 0 {
		others.record(before, flows.PaceOfOthers(resolved, paces[""], func(rule string) flows.Pace { return paces[rule] }))
	}
	return others
}

// guarantee is zero for a target, whose own settings are those of all other traffic.
func (m *meter) guarantee() policy.Rate {
	if m.rule == "" {
		return policy.Rate{}
	}
	return m.buckets.Share.MinRate
}
