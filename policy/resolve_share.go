package policy

import (
	"cmp"
	"slices"
)

// IsDivided reports whether the target's rate is divided between shares.
func (p Resolved) IsDivided() bool { return !p.Share.IsZero() }

// HasShares reports whether any rate is divided between shares.
func (p Resolved) HasShares() bool {
	return slices.ContainsFunc(p.Rules, func(rule ResolvedRule) bool { return !rule.Share.IsZero() })
}

// BucketsAt returns those of a rule, or of the target for Top.
func (p Resolved) BucketsAt(rule int) ResolvedBuckets {
	if rule == Top {
		return p.ResolvedBuckets
	}
	return p.Rules[rule].ResolvedBuckets
}

// Outermost returns the target, or else the highest of a rule and its parents, that has a rate. All
// the shares below that one are parts of its rate.
func (p Resolved) Outermost(nesting Nesting, rule int) int {
	if p.Shared.IsOn() || rule == Top {
		return Top
	}
	outermost := rule
	for above := range nesting.Above(rule) {
		if p.Rules[above].Shared.IsOn() {
			outermost = above
		}
	}
	return outermost
}

// divide resolves the shares and each ShareBy, once the buckets have their modes. Only a shaper can
// choose whose turn it is, so they are refused where the bucket that they divide is policed.
func (p *resolver) divide(resolved *Resolved, limit Limit) {
	nesting := limit.Nesting()
	for i, share := range limit.shares(nesting) {
		if resolved.Rules[i].Share = share; share.IsZero() {
			continue
		}
		if parent := nesting[i]; parent == Top {
			resolved.Share = limit.Share.withDefaults()
		} else {
			resolved.Rules[parent].IsDivided = true
		}
	}
	resolved.ShareBy = p.shareBy("", limit.ShareBy, resolved.Shared)
	for i, rule := range limit.Rules {
		planned := &resolved.Rules[i]
		divided := planned.Shared
		if !planned.Share.IsZero() {
			divided = resolved.BucketsAt(resolved.Outermost(nesting, i)).Shared
		}
		if rule.isShare() {
			p.requireShaped(rule.Name, Buckets{Share: rule.Share}.settings()[0].Key, divided)
		}
		if !rule.ShareBy.IsZero() || divided.Waits() || !resolved.Shared.IsOn() {
			planned.ShareBy = p.shareBy(rule.Name, cmp.Or(rule.ShareBy, limit.above(nesting, i).ShareBy), divided)
		}
	}
}

// shares returns each rule's claim on the rate above it. A parent of shares is one too, if there is
// such a rate, and is sure of what they are together.
func (l Limit) shares(nesting Nesting) []Share {
	shares, below := make([]Share, len(l.Rules)), make([]Share, len(l.Rules))
	for _, i := range slices.Backward(nesting.ParentsFirst()) {
		if !l.Rules[i].isShare() && below[i].IsZero() || l.above(nesting, i).Shared.Rate.IsZero() {
			continue
		}
		if shares[i] = l.Rules[i].Share.withDefaults(); below[i].MinRate.PerSecond > shares[i].MinRate.PerSecond {
			shares[i].MinRate = below[i].MinRate
		}
		if parent := nesting[i]; parent != Top {
			below[parent] = Share{MinRate: below[parent].MinRate.plus(shares[i].MinRate)}.withDefaults()
		}
	}
	return shares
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
