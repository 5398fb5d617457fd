package policy

import "slices"

// checkShares validates what the shares claim together, and the share of all other traffic.
func (l Limit) checkShares(nesting Nesting) *InvalidError {
	if err := l.checkShare(l.Buckets, l.Shared.Rate); err != nil {
		return err
	}
	if own := (Buckets{Share: l.Share}).settings(); len(own) > 0 && !slices.ContainsFunc(l.Rules, Rule.isShare) {
		return invalid(own[0].Key, "%s has no other share to compete with: first give a rule min-rate, weight or priority, or set %s to none",
			own[0].Values[0], own[0].Key)
	}
	guaranteed := map[int]Rate{Top: l.Share.MinRate}
	for i, share := range l.shares(nesting) {
		if share.IsZero() {
			continue
		}
		parent, whose, rate := nesting[i], "the target's rate", l.Shared.Rate
		if parent != Top {
			whose, rate = "rule "+l.Rules[parent].Name+"'s rate", l.Rules[parent].Shared.Rate
		}
		var err *InvalidError
		switch own, above := l.Rules[i].Shared.Rate, l.above(nesting, i).Shared.Rate; {
		case nesting.HasChildren(i) && !own.IsZero() && own.Packets != above.Packets:
			err = invalid("rate", "%s and the rate above it, %s, count different things: write both in bits or both in packets", own, above)
		case isLower(rate, guaranteed[parent].plus(share.MinRate)):
			err = invalid("min-rate", "%s brings the guarantees to %s, which is more than %s %s: lower one of them, or raise the rate",
				share.MinRate, guaranteed[parent].plus(share.MinRate), whose, rate)
		default:
			guaranteed[parent] = guaranteed[parent].plus(share.MinRate)
			continue
		}
		err.Rule = l.Rules[i].Name
		return err
	}
	return nil
}

// checkShare validates the share of a rule, or the target's own, in the rate that it divides.
func (l Limit) checkShare(own Buckets, whole Rate) *InvalidError {
	all := Buckets{Share: own.Share}.settings()
	if len(all) == 0 {
		return nil
	}
	key, value, minRate := all[0].Key, all[0].Values[0], own.Share.MinRate
	switch {
	case whole.IsZero():
		return invalid(key, "%s divides the target's rate, and the target has none: give it one a little under the link's speed, or set %s to none", value, key)
	case l.Mode == Police || l.Mode == Leaky:
		return invalid(key, noEffectInMode, value, l.Mode)
	case minRate.IsZero():
		return nil
	case minRate.Packets != whole.Packets:
		return invalid(key, "%s and the rate above it, %s, count different things: write both in bits or both in packets", minRate, whole)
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
