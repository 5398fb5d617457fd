package cli

import (
	"strconv"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// printShares shows how the target's rate is divided, if it is. The paces may be nil.
func (a *app) printShares(resolved policy.Resolved, now paces) error {
	if resolved.IsDivided() {
		a.printf("")
		if err := shareTree(resolved, now).Write(a.stdout); err != nil {
			return err
		}
	}
	if !resolved.ShareBy.IsZero() {
		a.printf("  Each %s gets an equal part, which its flows then share.", resolved.ShareBy)
	}
	for _, rule := range resolved.Rules {
		if !rule.ShareBy.IsZero() && rule.ShareBy != resolved.ShareBy {
			a.printf("  In rule %s, each %s gets an equal part.", rule.Name, rule.ShareBy)
		}
	}
	return nil
}

// shareTree lists the rules' shares, and then that of all other traffic with the rules that it holds.
func shareTree(resolved policy.Resolved, now paces) *display.Table {
	table := &display.Table{Columns: []display.Column{
		{}, {Title: "SHARE"}, {Title: "GUARANTEED", Right: true}, {Title: "PRIORITY"}, {Title: "WEIGHT", Right: true},
		{Title: "IF ALL ARE BUSY", Right: true, Spare: true}, {Title: "NOW", Right: true, Optional: true},
	}}
	whole, division := resolved.Shared.Rate, maps.Divide(resolved)
	busy := division.BusyRates(whole)
	passing := func(pace flows.Pace) string {
		if now == nil {
			return ""
		}
		return flows.Rate(pace.In(whole))
	}
	add := func(label string, i int, pace flows.Pace) {
		share, guaranteed := division[i].Share, "-"
		if !share.MinRate.IsZero() {
			guaranteed = share.MinRate.String()
		}
		table.Add("", label, guaranteed, share.Priority.String(), strconv.Itoa(int(share.Weight)), flows.Rate(busy[i]), passing(pace))
	}
	table.Add("", "all", "", "", "", flows.Rate(whole), passing(now[""]))
	for i, portion := range division[1:] {
		add("├─ "+portion.Rule, 1+i, now[portion.Rule])
	}
	add("└─ other traffic", 0, flows.PaceOfOthers(resolved, now[""], func(rule string) flows.Pace { return now[rule] }))
	var inner []string
	for _, rule := range resolved.Rules {
		if rule.Share.IsZero() && !rule.Exempt {
			inner = append(inner, rule.Name)
		}
	}
	for i, rule := range inner {
		branch := "   ├─ "
		if i == len(inner)-1 {
			branch = "   └─ "
		}
		table.Add("", branch+rule, "", "", "", "", passing(now[rule]))
	}
	return table
}

// withShares adds the shares of a limit to a Resolved of it that has none, as it waits for its target.
func withShares(resolved policy.Resolved, limit policy.Limit) policy.Resolved {
	if shaped, err := limit.Resolve(policy.Queueing{Qdisc: policy.FQ}); err == nil {
		resolved.Share, resolved.ShareBy = shaped.Share, shaped.ShareBy
		for i, rule := range shaped.Rules {
			resolved.Rules[i].Share, resolved.Rules[i].ShareBy = rule.Share, rule.ShareBy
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
