package metrics

import (
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

var (
	quotaBytes     = gauge("quota_bytes", "The amount of the target's or a rule's quota.", "rule")
	quotaPackets   = gauge("quota_packets", "The amount of the target's or a rule's packet quota.", "rule")
	usedBytes      = gauge("quota_used_bytes", "What a quota has used in its window.", "rule")
	usedPackets    = gauge("quota_used_packets", "What a packet quota has used in its window.", "rule")
	quotaExhausted = gauge("quota_exhausted", "1 if a quota is used up, otherwise 0.", "rule")
	quotaResets    = gauge("quota_reset_timestamp_seconds", "When a fixed window ends, or a sliding one gives use back.", "rule")
)

func (s series) quotas(all []loader.Usage) {
	for _, usage := range all {
		amount, used := quotaBytes, usedBytes
		if usage.Quota.Allowance.Amount.Unit == policy.Packets {
			amount, used = quotaPackets, usedPackets
		}
		s.put(amount, float64(usage.Quota.Allowance.Amount.Amount), usage.Rule)
		s.put(used, float64(usage.Used), usage.Rule)
		s.put(quotaExhausted, oneIf(usage.IsExhausted()), usage.Rule)
		s.put(quotaResets, float64(usage.Resets.UnixMilli())/1000, usage.Rule)
	}
}
