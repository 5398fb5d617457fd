package metrics

import (
	gomaps "maps"
	"slices"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const shareHelp = " An empty rule is the share of all other traffic."

var (
	shareWeight    = gauge("share_weight", "The weight of a share among those of its priority."+shareHelp, "rule", "priority")
	minByteRate    = gauge("share_min_rate_bytes_per_second", "What a share is guaranteed."+shareHelp, "rule")
	minPacketRate  = gauge("share_min_rate_packets_per_second", "What a share of a packet rate is guaranteed."+shareHelp, "rule")
	busyByteRate   = gauge("share_busy_rate_bytes_per_second", "What a share gets while all shares are busy."+shareHelp, "rule")
	busyPacketRate = gauge("share_busy_rate_packets_per_second", "What a share of a packet rate gets while all shares are busy."+shareHelp, "rule")
)

func (s series) shares(resolved policy.Resolved) {
	for _, portion := range slices.Concat(slices.Collect(gomaps.Values(maps.Divide(resolved)))...) {
		rule, share, busy := "", portion.Share, portion.Busy
		if portion.Rule != policy.Top {
			rule = resolved.Rules[portion.Rule].Name
		}
		if portion.IsOthers && rule != "" {
			continue // the rule's name is that of its whole share
		}
		s.put(shareWeight, float64(share.Weight), rule, share.Priority.String())
		if busy.Packets {
			s.put(minPacketRate, float64(share.MinRate.PerSecond), rule)
			s.put(busyPacketRate, float64(busy.PerSecond), rule)
		} else {
			s.put(minByteRate, float64(share.MinRate.PerSecond)/8, rule)
			s.put(busyByteRate, float64(busy.PerSecond)/8, rule)
		}
	}
}
