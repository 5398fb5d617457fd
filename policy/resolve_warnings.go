package policy

import (
	"cmp"
	"fmt"
)

// Warnings names the buckets whose settings are allowed but likely to disappoint.
func (p Resolved) Warnings() []string {
	warnings, nesting := p.warnings(""), p.Nesting()
	for i, rule := range p.Rules {
		prefix := "rule " + rule.Name + ": "
		warnings = append(warnings, rule.warnings(prefix)...)
		if rule.Quota.Free && p.Quota.IsZero() && p.Subscribers.IsZero() && rule.Parent+p.Group.Name == "" {
			warnings = append(warnings, prefix+"free has no effect until the target has a quota or subscribers")
		} else if rule.Quota.Spares() && !rule.Quota.Free && p.Quota.IsZero() {
			warnings = append(warnings, fmt.Sprintf("rule %s: over-quota %s has no effect until the target or the rule has a quota", rule.Name, rule.Quota.Over))
		}
		for above := range nesting.Above(i) {
			if parent := p.Rules[above]; isLower(parent.Shared.Rate, rule.Shared.Rate) {
				warnings = append(warnings, fmt.Sprintf("%srate %s is never reached, as rule %s above it has %s; raise that, or lower this one",
					prefix, rule.Shared.Rate, parent.Name, parent.Shared.Rate))
				break
			}
		}
		if warning := p.outOfReach(rule); warning != "" {
			warnings = append(warnings, prefix+warning)
		}
	}
	return warnings
}

func (b ResolvedBuckets) warnings(prefix string) []string {
	var warnings []string
	for i, bucket := range []ResolvedBucket{b.Shared, b.Flow} {
		if bucket.IsOn() && bucket.Mode == Police && bucket.Burst.Duration(bucket.Rate) < tcpPause {
			warnings = append(warnings, fmt.Sprintf(
				"%s%s %s is under %s at this rate, so policed TCP stalls and gets less than the rate; %s avoids that",
				prefix, []string{"burst", "flow-burst"}[i], bucket.Burst, tcpPause, policeBurst))
		}
	}
	return warnings
}

// outOfReach says which bucket of the target keeps a rule below its rate, if one does.
func (p Resolved) outOfReach(rule ResolvedRule) string {
	rate, most := rule.Shared.Rate, cmp.Or(p.Moving.Bounds, p.Shared.Rate)
	switch {
	case isLower(most, rate):
		return fmt.Sprintf("rate %s is never reached, as the target's rate is %s; raise that, or lower the rule's", rate, most)
	case !rule.Flow.IsOn() && p.Subscribers.IsZero() && isLower(p.Flow.Rate, rate):
		return fmt.Sprintf("rate %s is never reached by one %s, as the target's flow-rate %s holds each; give the rule a flow-rate of its own to lift that",
			rate, p.Per.noun(), p.Flow.Rate)
	}
	return ""
}
