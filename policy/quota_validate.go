package policy

// checkQuota validates the quota of a target or of a rule.
func (b Buckets) checkQuota() *InvalidError {
	quota, rate := b.Quota, b.Shared.Rate
	if quota.IsZero() {
		return nil
	}
	if quota.Free && !quota.Spares() {
		return invalid("free", "keeps the rule out of every quota, its own too: remove free, or set quota to none")
	}
	if quota.Allowance.IsZero() && !quota.Spares() {
		return withoutAllowance(quota)
	}
	if read, _ := ParseAllowance(quota.Allowance.String()); read != quota.Allowance {
		return invalid("quota", "%s is not in its usual spelling: make it with ParseAllowance", Quote(quota.Allowance.String()))
	}
	switch slow := quota.Over.Rate(); {
	case quota.ResetDay != 0 && (quota.Allowance.Period != Month || quota.Window == Sliding):
		return invalid("reset-day", "%d is for a fixed month, which quota %s does not have: set reset-day to none", quota.ResetDay, quota.Allowance)
	case slow.IsZero() && quota.Over != "" && quota.Over != Block && quota.Over != Count:
		return invalid("over-quota", "%s is not in its usual spelling: make it with ParseOverQuota", Quote(string(quota.Over)))
	case slow.IsZero() || rate.IsZero():
		return nil
	case slow.Packets != rate.Packets:
		return invalid("over-quota", "%s and rate %s count different things: write both in bits or both in packets", slow, rate)
	case !isLower(slow, rate):
		return invalid("over-quota", "%s is not below rate %s: lower it, or write count", slow, rate)
	}
	return nil
}

func withoutAllowance(quota Quota) *InvalidError {
	first := Buckets{Quota: quota}.settings()[0]
	return invalid(first.Key, "%s has no quota to go with: add one, such as 500GB/month, or remove %s", first.Values[0], first.Key)
}

// checkQuotas validates what concerns the limit as a whole.
func (l Limit) checkQuotas() *InvalidError {
	if l.Quota.Free {
		return invalid("free", "belongs to a rule")
	} else if l.Quota.Spares() {
		return withoutAllowance(l.Quota)
	}
	return l.checkSlowedNesting()
}

// checkSlowedNesting refuses an over-quota rate that would be a second leaky bucket on a packet's path.
func (l Limit) checkSlowedNesting() *InvalidError {
	if l.Mode != Leaky {
		return nil
	}
	slow := func(b *Buckets) {
		if rate := b.Quota.Over.Rate(); !rate.IsZero() {
			b.Shared = Bucket{Rate: rate}
		}
	}
	slow(&l.Buckets)
	for _, rule := range append([]Rule{{}}, l.Rules...) {
		if slow(&rule.Buckets); l.checkNesting(rule) != nil {
			return invalid("over-quota", "has a rate that is combined with another, and leaky buckets may not nest: use mode shape")
		}
	}
	return nil
}
