package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/maps"
)

// statsTable leaves out the columns of things that have not happened.
func statsTable(all []limitStats) *display.Table {
	table := &display.Table{Columns: []display.Column{{Title: "LIMIT"}}}
	for _, title := range []string{
		"PACKETS PASSED", "DELAYED", "DROPPED", "HANDED BACK", "WOULD DELAY", "WOULD DROP", "MARKED", "QUEUE", "RTT", "RESENT", "DROPPED LATER", "FLOWS", "EVICTED",
	} {
		isSpare := slices.Contains([]string{"MARKED", "QUEUE", "RESENT", "FLOWS", "EVICTED"}, title)
		table.Columns = append(table.Columns, display.Column{Title: title, Right: true, Optional: true, Spare: isSpare})
	}
	for _, limit := range all {
		flows := limit.FlowTable
		use := display.Number(uint64(flows.Used)) + " of " + display.Number(uint64(flows.Size))
		if flows.Size == 0 {
			use = "" // a group has no table
		}
		table.Add(append(counterCells(limitName(limit.Target, limit.Direction), limit.Counters, limit.QueueDelay, limit.pathJSON),
			numberIfAny(limit.DroppedLater.Packets), use, numberIfAny(flows.Evicted))...)
		for _, rule := range limit.Rules {
			table.Add(counterCells("  rule "+rule.Name, rule.Counters, rule.QueueDelay, rule.pathJSON)...)
		}
		for _, site := range limit.Sites {
			if site.siteFactsJSON != nil {
				table.Add(counterCells("  site "+site.Name, site.Counters, 0, site.pathJSON)...)
			}
		}
	}
	return table
}

func counterCells(name string, c maps.Counters, queue time.Duration, path pathJSON) []string {
	always := func(count maps.Count) string {
		if count.Packets == 0 {
			return "0"
		}
		return countIfAny(count)
	}
	return []string{
		name, always(c.Passed), always(c.Delayed), always(c.Lost()), countIfAny(c.HandedBack),
		countIfAny(c.WouldDelay), countIfAny(c.WouldDrop), numberIfAny(c.Marked), timeIfAny(queue),
		timeIfAny(time.Duration(path.RTT) * time.Microsecond), numberIfAny(path.Retransmits),
	}
}

func countIfAny(count maps.Count) string {
	if count.Packets == 0 {
		return ""
	}
	return fmt.Sprintf("%s (%s)", display.Number(count.Packets), display.Bytes(count.Bytes))
}

func numberIfAny(number uint64) string {
	if number == 0 {
		return ""
	}
	return display.Number(number)
}
