package policy

import (
	"cmp"
	"slices"
)

// IsDivided reports whether the target's rate is divided between shares.
func (p Resolved) IsDivided() bool { return !p.Share.IsZero() }

// divide resolves the shares and each ShareBy, once the buckets have their modes. Only a shaper can
// choose whose turn it is, so they are refused where the bucket that they divide is policed.
func (p *resolver) divide(resolved *Resolved, limit Limit) {
	if slices.ContainsFunc(limit.Rules, Rule.isShare) {
		resolved.Share = limit.Share.withDefaults()
	}
	resolved.ShareBy = p.shareBy("", limit.ShareBy, resolved.Shared)
	for i, rule := range limit.Rules {
		planned := &resolved.Rules[i]
		divided := planned.Shared
		if rule.isShare() {
			planned.Share, divided = rule.Share.withDefaults(), resolved.Shared
			p.requireShaped(rule.Name, Buckets{Share: rule.Share}.settings()[0].Key, divided)
		}
		if !rule.ShareBy.IsZero() || divided.Waits() || !resolved.Shared.IsOn() {
			planned.ShareBy = p.shareBy(rule.Name, cmp.Or(rule.ShareBy, limit.ShareBy), divided)
		}
	}
}

func (p *resolver) shareBy(rule string, shareBy Per, divided ResolvedBucket) Per {
	if !divided.IsOn() || shareBy.Key <= PerFlow {
		return Per{}
	}
	p.requireShaped(rule, "share-by", divided)
	return shareBy
}

func (p *resolver) requireShaped(rule, key string, bucket ResolvedBucket) {
	if bucket.Mode != Shape {
		p.refuse(rule, cmp.Or(bucket.Reason, key+" needs a rate in mode shape"), "set "+key+" to none")
	}
}
