package policy

import "slices"

// checkShares validates what the shares claim together, and the share of all other traffic.
func (l Limit) checkShares() *InvalidError {
	if err := l.checkShare(l.Buckets); err != nil {
		return err
	}
	if own := (Buckets{Share: l.Share}).settings(); len(own) > 0 && !slices.ContainsFunc(l.Rules, Rule.isShare) {
		return invalid(own[0].Key, "%s has no other share to compete with: first give a rule min-rate, weight or priority, or set %s to none",
			own[0].Values[0], own[0].Key)
	}
	guaranteed := l.Share.MinRate
	for _, rule := range l.Rules {
		guaranteed = Rate{PerSecond: guaranteed.PerSecond + rule.Share.MinRate.PerSecond, Packets: l.Shared.Rate.Packets}
		if guaranteed.PerSecond > l.Shared.Rate.PerSecond {
			err := invalid("min-rate", "%s brings the guarantees to %s, which is more than the target's rate %s: lower one of them, or raise the rate",
				rule.Share.MinRate, guaranteed, l.Shared.Rate)
			err.Rule = rule.Name
			return err
		}
	}
	return nil
}

// checkShare validates the share of a rule, or the target's own.
func (l Limit) checkShare(own Buckets) *InvalidError {
	all := Buckets{Share: own.Share}.settings()
	if len(all) == 0 {
		return nil
	}
	key, value, minRate := all[0].Key, all[0].Values[0], own.Share.MinRate
	switch {
	case l.Shared.Rate.IsZero():
		return invalid(key, "%s divides the target's rate, and the target has none: give it one a little under the link's speed, or set %s to none", value, key)
	case l.Mode == Police || l.Mode == Leaky:
		return invalid(key, noEffectInMode, value, l.Mode)
	case minRate.IsZero():
		return nil
	case minRate.Packets != l.Shared.Rate.Packets:
		return invalid(key, "%s and the target's rate %s count different things: write both in bits or both in packets", minRate, l.Shared.Rate)
	case isLower(own.Shared.Rate, minRate):
		return invalid(key, "%s is above rate %s: lower it, or raise the rate", minRate, own.Shared.Rate)
	}
	return nil
}

// checkShareBy validates a share-by, given whether any traffic is divided by it.
func (l Limit) checkShareBy(shareBy Per, isUsed bool) *InvalidError {
	switch {
	case shareBy.IsZero():
		return nil
	case !isUsed:
		return invalid("share-by", "%s has no rate to divide: add one, or set share-by to none", shareBy)
	case l.Mode == Police || l.Mode == Leaky:
		return invalid("share-by", noEffectInMode, shareBy, l.Mode)
	}
	return nil
}

// inheritsShareBy reports whether the rule has a rate that the target's ShareBy divides.
func (r Rule) inheritsShareBy() bool { return !r.Shared.Rate.IsZero() && r.ShareBy.IsZero() }

// isLower reports whether a rate is set, and below another that counts the same thing.
func isLower(rate, than Rate) bool {
	return !rate.IsZero() && rate.Packets == than.Packets && rate.PerSecond < than.PerSecond
}
