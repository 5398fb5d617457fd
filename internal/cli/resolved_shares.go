package cli

import (
	"strconv"
	"strings"

	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/policy"
)

// printShareBy says where addresses get equal parts.
func (a *app) printShareBy(resolved policy.Resolved) {
	if !resolved.ShareBy.IsZero() {
		a.printf("  Each %s gets an equal part, which its flows then share.", resolved.ShareBy)
	}
	for _, rule := range resolved.Rules {
		if !rule.ShareBy.IsZero() && rule.ShareBy != resolved.ShareBy {
			a.printf("  In rule %s, each %s gets an equal part.", rule.Name, rule.ShareBy)
		}
	}
}

// portion is a level's share of the rate above it, and what that gives it if all are busy.
type portion struct{ share, busy string }

// portionOf is empty where the rate above is not divided.
func portionOf(resolved policy.Resolved, level flows.Level) portion {
	if !level.Portion.Share.IsZero() {
		return portion{describeShare(level.Portion.Share), flows.Rate(level.Portion.Busy)}
	} else if rule := resolved.Rules[level.Rule]; resolved.IsDivided() && !rule.Exempt && rule.Parent == "" {
		return portion{share: "as other"}
	}
	return portion{}
}

// describeShare leaves out the defaults: "min 12mbit, high".
func describeShare(share policy.Share) string {
	var words []string
	if !share.MinRate.IsZero() {
		words = append(words, "min "+share.MinRate.String())
	}
	if share.Priority != policy.Normal {
		words = append(words, share.Priority.String())
	}
	if share.Weight != 1 || words == nil {
		words = append(words, "weight "+strconv.Itoa(int(share.Weight)))
	}
	return strings.Join(words, ", ")
}

// withShares adds the shares of a limit to a Resolved of it that has none, as it waits for its target.
func withShares(resolved policy.Resolved, limit policy.Limit) policy.Resolved {
	if shaped, err := limit.Resolve(policy.Queueing{Qdisc: policy.FQ}); err == nil {
		resolved.Share, resolved.ShareBy = shaped.Share, shaped.ShareBy
		for i, rule := range shaped.Rules {
			resolved.Rules[i].Share, resolved.Rules[i].ShareBy, resolved.Rules[i].IsDivided = rule.Share, rule.ShareBy, rule.IsDivided
		}
	}
	return resolved
}

type shareJSON struct {
	MinBits    uint64          `json:"min_rate_bits_per_second,omitzero"`
	MinPackets uint64          `json:"min_rate_packets_per_second,omitzero"`
	Weight     uint16          `json:"weight,omitzero"`
	Priority   policy.Priority `json:"priority,omitzero"`
	ShareBy    policy.Per      `json:"share_by,omitzero"`
}

func encodeShare(buckets policy.ResolvedBuckets) shareJSON {
	encoded := shareJSON{Weight: buckets.Share.Weight, Priority: buckets.Share.Priority, ShareBy: buckets.ShareBy}
	if rate := buckets.Share.MinRate; rate.Packets {
		encoded.MinPackets = rate.PerSecond
	} else {
		encoded.MinBits = rate.PerSecond
	}
	return encoded
}
