package top

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/quotas"
	"github.com/nettb/nettb/loader"
)

// drawQuotas takes at most so many lines. If there are too many quotas, it shows the fullest.
func (s *screen) drawQuotas(height int) []string {
	const barWidth, longestName = 10, 24
	all := loader.DistinctUsage(slices.DeleteFunc(slices.Clone(s.shown.usage), func(usage loader.Usage) bool {
		return s.only != "" && s.only != limitName(usage.Target.String(), usage.Direction)
	}))
	if len(all) == 0 || height < 2 {
		return nil
	}
	title := "QUOTA"
	if len(all) >= height {
		title = fmt.Sprintf("QUOTA, the fullest %d of %d", height-1, len(all))
		slices.SortStableFunc(all, func(a, b loader.Usage) int { return cmp.Compare(quotas.Part(b), quotas.Part(a)) })
		all = all[:height-1]
	}
	name := func(usage *loader.Usage) string { return display.Clean(usage.Name()) }
	lines, nameWidth := []string{s.heading(title)}, min(widest(all, name), max(longestName, s.width/3))
	for _, usage := range all {
		bar := quotas.Bar(usage, barWidth)
		used := quotas.Amount(usage, usage.Used) + " of " + quotas.Allowance(usage.Quota)
		facts := slices.DeleteFunc([]string{used, "resets " + quotas.ResetsIn(usage, s.shown.at), usage.State()}, func(fact string) bool { return fact == "" })
		lines = append(lines, fit(keepEnd(name(&usage), nameWidth), nameWidth, lipgloss.Left)+" "+s.Color.Paint(bar.Style, bar.Text)+" "+strings.Join(facts, ", "))
	}
	return lines
}
