package label

import (
	"fmt"
	"slices"

	"github.com/nettb/nettb/policy"
)

// withQuotasOfBoth gives each direction the quota that the other one asks for both. The labels
// then state the two limits whole, as a config file with both entries does.
func (r reader) withQuotasOfBoth(limits, defaults Limits) (Limits, *Fault) {
	for _, pair := range [][2]policy.Direction{{policy.Egress, policy.Ingress}, {policy.Ingress, policy.Egress}} {
		own, opposite := pair[0], pair[1]
		limit := limits[own]
		if !limit.Quota.Both || limit.Quota == defaults[own].Quota {
			continue
		}
		other, isAsked := limits[opposite]
		if !isAsked {
			start := defaults[opposite].Clone()
			if !hasSettings(start) {
				start.Observe, start.Mode = limit.Observe, policy.Follower(limit).Mode
			}
			var fault *Fault
			if other, fault = r.limit(start, opposite); fault != nil {
				return nil, fault
			}
		}
		if err := policy.FollowQuotas(&other, defaults[own], limit); err != nil {
			return nil, &Fault{r.blameQuotas(own, opposite), fmt.Errorf("%ss %s*: %w", r.noun, prefixOf(own), err)}
		}
		limits[opposite] = other
	}
	return limits, nil
}

// blameQuotas picks the label to pass over where a quota for both directions meets another. One of
// the image's goes first.
func (r reader) blameQuotas(own, opposite policy.Direction) string {
	suspects := []string{Name(own, "quota-both"), Name(opposite, "quota")}
	for _, isGuilty := range []func(string) bool{r.isInherited, r.has} {
		if i := slices.IndexFunc(suspects, isGuilty); i >= 0 {
			return suspects[i]
		}
	}
	return Name(own, "quota")
}
