package policy

import (
	"cmp"
	"slices"
)

// IsDivided reports whether the target's rate is divided between shares.
func (p Plan) IsDivided() bool { return !p.Share.IsZero() }

// divide plans the shares and each ShareBy, once the buckets have their modes. Only a shaper can
// choose whose turn it is, so they are refused where the bucket that they divide is policed.
func (p *planner) divide(plan *Plan, limit Limit) {
	if slices.ContainsFunc(limit.Rules, Rule.isShare) {
		plan.Share = limit.Share.withDefaults()
	}
	plan.ShareBy = p.shareBy("", limit.ShareBy, plan.Shared)
	for i, rule := range limit.Rules {
		planned := &plan.Rules[i]
		divided := planned.Shared
		if rule.isShare() {
			planned.Share, divided = rule.Share.withDefaults(), plan.Shared
			p.requireShaped(rule.Name, settings(rule.Share.fields())[0].Key, divided)
		}
		if !rule.ShareBy.IsZero() || divided.Waits() || !plan.Shared.IsOn() {
			planned.ShareBy = p.shareBy(rule.Name, cmp.Or(rule.ShareBy, limit.ShareBy), divided)
		}
	}
}

func (p *planner) shareBy(rule string, shareBy Per, divided PlannedBucket) Per {
	if !divided.IsOn() || shareBy.Key <= PerFlow {
		return Per{}
	}
	p.requireShaped(rule, "share-by", divided)
	return shareBy
}

func (p *planner) requireShaped(rule, key string, bucket PlannedBucket) {
	if bucket.Mode != Shape {
		p.refuse(rule, cmp.Or(bucket.Reason, key+" needs a rate in mode shape"), "set "+key+" to none")
	}
}
