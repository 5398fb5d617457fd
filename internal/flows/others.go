package flows

import (
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// PaceOfOthers returns the pace of the share that all other traffic makes up, which has no counters
// of its own: it is the target's, less that of the shares and of what is exempt.
func PaceOfOthers(plan policy.Plan, target Pace, ofRule func(name string) Pace) Pace {
	var apart Pace
	for _, rule := range plan.Rules {
		if rule.Exempt || !rule.Share.IsZero() {
			apart = apart.plus(ofRule(rule.Name))
		}
	}
	// The counters are read one after another, so the parts can exceed the whole.
	less := func(whole, part uint64) uint64 { return whole - min(part, whole) }
	rest := func(whole, part maps.Count) maps.Count {
		return maps.Count{Packets: less(whole.Packets, part.Packets), Bytes: less(whole.Bytes, part.Bytes)}
	}
	return Pace{rest(target.Passed, apart.Passed), rest(target.Dropped, apart.Dropped), less(target.Offered, apart.Offered)}
}
