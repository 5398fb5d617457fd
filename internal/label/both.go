package label

import (
	"fmt"

	"github.com/nettb/nettb/internal/both"
	"github.com/nettb/nettb/policy"
)

// withQuotasOfBoth gives each direction the quota that the other one asks for both. The labels
// then state the two limits whole, as a config file with both entries does.
func (r reader) withQuotasOfBoth(limits, defaults Limits) (Limits, error) {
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
				start.Observe, start.Mode = limit.Observe, both.Follower(limit).Mode
			}
			var err error
			if other, err = r.limit(start, opposite); err != nil {
				return nil, err
			}
		}
		if err := both.FollowQuotas(&other, defaults[own], limit); err != nil {
			return nil, fmt.Errorf("%ss %s*: %w", r.noun, prefixOf(own), err)
		}
		limits[opposite] = other
	}
	return limits, nil
}
