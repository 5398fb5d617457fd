package top

import (
	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/policy"
)

// otherTraffic stands in the place of a rule's name, which cannot look like it.
const otherTraffic = "(other)"

// followOthers works out the pace of each share of other traffic among a limit's meters, once the rest have theirs.
func followOthers(resolved policy.Resolved, meters []meter, before func(*meter) meter) {
	paces := map[string]flows.Pace{}
	for _, m := range meters {
		if !m.isSite {
			paces[m.rule] = m.pace
		}
	}
	for i := range meters {
		if m := &meters[i]; m.rule == otherTraffic && len(meters[0].history) > 0 {
			m.record(before(m), flows.PaceOfOthers(resolved, m.level, func(rule string) flows.Pace { return paces[rule] }))
		}
	}
}

// guarantee is zero for a target, whose own settings are those of all other traffic.
func (m *meter) guarantee() policy.Rate {
	if m.rule == "" {
		return policy.Rate{}
	}
	return m.buckets.Share.MinRate
}
