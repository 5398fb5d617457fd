package quotas

import (
	"cmp"
	"encoding/csv"
	"io"
	"strconv"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// Row is one quota in JSON. It has either the bytes or the packets.
type Row struct {
	Target     policy.Target    `json:"target"`
	Direction  policy.Direction `json:"direction"`
	Rule       string           `json:"rule,omitzero"`
	Subscriber string           `json:"subscriber,omitzero"`
	Label      string           `json:"subscriber_label,omitzero"`

	QuotaBytes   *uint64 `json:"quota_bytes,omitzero"`
	UsedBytes    *uint64 `json:"used_bytes,omitzero"`
	LeftBytes    *uint64 `json:"left_bytes,omitzero"`
	QuotaPackets *uint64 `json:"quota_packets,omitzero"`
	UsedPackets  *uint64 `json:"used_packets,omitzero"`
	LeftPackets  *uint64 `json:"left_packets,omitzero"`

	Exhausted     bool  `json:"exhausted"`
	Resets        int64 `json:"resets_unix_ms"`
	UnknownBefore int64 `json:"unknown_before_unix_ms,omitzero"`
	// Only the command usage has these two.
	UsedUp     int64            `json:"used_up_unix_ms,omitzero"`
	LeftBehind []leftBehindJSON `json:"left_behind,omitzero"`

	Period   policy.Period    `json:"period"`
	Window   policy.Window    `json:"window"`
	ResetDay uint8            `json:"reset_day,omitzero"`
	Over     policy.OverQuota `json:"over_quota"`
	Both     bool             `json:"quota_both,omitzero"`
}

type leftBehindJSON struct {
	Target    string `json:"target"`
	Direction string `json:"direction"`
	Rule      string `json:"rule,omitzero"`
	Used      uint64 `json:"used"`
}

// Rows never returns nil. A quota for both directions has a row for each, with the same numbers.
func Rows(all []loader.Usage) []Row {
	rows := make([]Row, len(all))
	for i, usage := range all {
		rows[i] = rowOf(usage)
	}
	return rows
}

func rowOf(usage loader.Usage) Row {
	quota, amount := usage.Quota, usage.Quota.Allowance.Amount
	row := Row{
		Target: usage.Target, Direction: usage.Direction, Rule: usage.Rule, Subscriber: usage.Subscriber, Label: usage.Label,
		Exhausted: usage.IsExhausted(), Resets: usage.Resets.UnixMilli(),
		Period: quota.Allowance.Period, Window: cmp.Or(quota.Window, policy.Fixed), ResetDay: quota.ResetDay,
		Over: cmp.Or(quota.Over, policy.Block), Both: quota.Both,
	}
	if amount.Unit == policy.Packets {
		row.QuotaPackets, row.UsedPackets, row.LeftPackets = &amount.Amount, &usage.Used, new(usage.Left())
	} else {
		row.QuotaBytes, row.UsedBytes, row.LeftBytes = &amount.Amount, &usage.Used, new(usage.Left())
	}
	if !usage.UnknownBefore.IsZero() {
		row.UnknownBefore = usage.UnknownBefore.UnixMilli()
	}
	if !usage.UsedUpAt.IsZero() {
		row.UsedUp = usage.UsedUpAt.UnixMilli()
	}
	for _, old := range usage.LeftBehind {
		row.LeftBehind = append(row.LeftBehind, leftBehindJSON(old))
	}
	return row
}

// WriteCSV lists a quota for both directions once, so that a column adds up.
func WriteCSV(w io.Writer, all []loader.Usage) error {
	number := func(count *uint64) string {
		if count == nil {
			return ""
		}
		return strconv.FormatUint(*count, 10)
	}
	records := [][]string{{
		"target", "direction", "rule", "quota_bytes", "used_bytes", "left_bytes", "quota_packets", "used_packets", "left_packets",
		"exhausted", "resets_unix_ms", "resets", "subscriber",
	}}
	for _, usage := range loader.DistinctUsage(all) {
		row := rowOf(usage)
		records = append(records, []string{
			display.Spreadsheet(row.Target.String()), usage.Directions(), display.Spreadsheet(row.Rule),
			number(row.QuotaBytes), number(row.UsedBytes), number(row.LeftBytes),
			number(row.QuotaPackets), number(row.UsedPackets), number(row.LeftPackets),
			strconv.FormatBool(row.Exhausted), strconv.FormatInt(row.Resets, 10), usage.Resets.Format(time.RFC3339), display.Spreadsheet(row.Subscriber),
		})
	}
	return csv.NewWriter(w).WriteAll(records)
}
