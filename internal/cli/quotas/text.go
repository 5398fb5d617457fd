// Package quotas shows what quotas have used: as a table with bars, as JSON and as CSV.
package quotas

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// nearlyUsedUp is the part of a quota from which its bar changes colour, as the example alert fires.
const nearlyUsedUp = 0.8

// Part is how much of the amount is used, where 1 is all.
func Part(usage loader.Usage) float64 {
	return float64(usage.Used) / float64(usage.Quota.Allowance.Amount.Amount)
}

// Bar draws what is used, and gives it in percent. It is full only once the amount is used up.
func Bar(usage loader.Usage, width int) display.Cell {
	part, style := Part(usage), display.Green
	if usage.IsExhausted() {
		style = display.Red
	} else if part >= nearlyUsedUp {
		style = display.Yellow
	}
	full := int(min(part, 1) * float64(width))
	percent := math.Floor(100 * float64(usage.Used) / float64(usage.Quota.Allowance.Amount.Amount))
	return display.Cell{Text: fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("■", full), strings.Repeat("·", width-full), percent), Style: style}
}

// Amount prints a count in the quota's unit.
func Amount(usage loader.Usage, count uint64) string {
	if usage.Quota.Allowance.Amount.Unit == policy.Packets {
		return display.Number(count) + " p"
	}
	return display.Bytes(count)
}

// Resets says when use comes back: "2027-01-01 00:00, in 4d 18h".
func Resets(usage loader.Usage, now time.Time) string {
	return resetsAt(usage, now) + ", " + ResetsIn(usage, now)
}

func resetsAt(usage loader.Usage, now time.Time) string {
	if usage.Resets.Sub(now) < time.Minute {
		return usage.Resets.Format(time.TimeOnly)
	}
	return usage.Resets.Format("2006-01-02 15:04")
}

// ResetsIn is the end of Resets.
func ResetsIn(usage loader.Usage, now time.Time) string {
	const day = 24 * time.Hour
	switch left := max(usage.Resets.Sub(now), 0); {
	case left >= day:
		return fmt.Sprintf("in %dd %dh", left/day, left%day/time.Hour)
	case left >= time.Hour:
		return fmt.Sprintf("in %dh %dmin", left/time.Hour, left%time.Hour/time.Minute)
	case left >= time.Minute:
		return fmt.Sprintf("in %dmin", left/time.Minute)
	default:
		return fmt.Sprintf("in %.0fs", math.Ceil(left.Seconds()))
	}
}

// Allowance is the amount and the period, and says if the window slides.
func Allowance(quota policy.Quota) string {
	if quota.Window == policy.Sliding {
		return quota.Allowance.String() + " sliding"
	}
	return quota.Allowance.String()
}

// Table has a row for each quota.
func Table(all []loader.Usage, now time.Time) *display.Table {
	const barWidth = 10
	table := &display.Table{Columns: []display.Column{
		{Title: "LIMIT"}, {Title: "QUOTA", Spare: true}, {}, {Title: "USED", Right: true, Spare: true}, {Title: "LEFT", Right: true, Spare: true},
		{Title: "RESETS", Right: true}, {Title: "STATE", Optional: true},
	}}
	for _, usage := range loader.DistinctUsage(all) {
		table.AddCells(display.Cell{Text: usage.Name()}, display.Cell{Text: Allowance(usage.Quota)}, Bar(usage, barWidth),
			display.Cell{Text: Amount(usage, usage.Used)}, display.Cell{Text: Amount(usage, usage.Left())},
			display.Cell{Text: ResetsIn(usage, now) + " (" + resetsAt(usage, now) + ")"}, display.Cell{Text: usage.State()})
	}
	return table
}
