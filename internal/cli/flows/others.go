package flows

import "github.com/nettb/nettb/policy"

// PaceOfOthers returns the pace of the share that all other traffic makes up, which has no counters
// of its own: it is the target's, less that of the shares and of what is exempt.
func PaceOfOthers(resolved policy.Resolved, target Pace, ofRule func(name string) Pace) Pace {
	var apart Pace
	for _, rule := range resolved.Rules {
		if rule.Exempt || !rule.Share.IsZero() {
			apart = apart.plus(ofRule(rule.Name))
		}
	}
	return Pace{
		target.Passed.Minus(apart.Passed), target.Dropped.Minus(apart.Dropped), target.HandedBack.Minus(apart.HandedBack),
		target.Offered - min(apart.Offered, target.Offered),
	}
}
