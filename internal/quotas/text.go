// Package quotas shows what quotas have used: as a table with bars, as JSON and as CSV.
package quotas

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/display"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// nearlyUsedUp is the part of a quota from which its bar changes colour, as the example alert fires.
const nearlyUsedUp = 0.8

// Distinct lists a quota that both directions spend only once.
func Distinct(all []loader.Usage) (distinct []loader.Usage) {
	isListed := map[string]bool{}
	for _, usage := range all {
		if !usage.Quota.Both || !isListed[usage.ID()] {
			distinct, isListed[usage.ID()] = append(distinct, usage), true
		}
	}
	return distinct
}

// Direction is egress, ingress or both.
func Direction(usage loader.Usage) string {
	if usage.Quota.Both {
		return "both"
	}
	return usage.Direction.String()
}

// Name says whose quota it is: "eth0 egress rule backup".
func Name(usage loader.Usage) string {
	name := usage.Target.String() + " " + Direction(usage)
	if usage.Rule != "" {
		name += " rule " + usage.Rule
	} else if usage.Subscriber != "" {
		name = usage.Target.String() + " subscriber " + usage.Subscriber
	}
	return name
}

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

// Beyond says what happens to traffic once a quota is used up: "blocked".
func Beyond(quota policy.Quota) string {
	switch {
	case !quota.Holds():
		return "only counted"
	case quota.Over.Rate().IsZero():
		return "blocked"
	default:
		return "slowed to " + quota.Over.Rate().String()
	}
}

// State says what is unusual about a quota now, if anything.
func State(usage loader.Usage) string {
	var facts []string
	switch {
	case usage.IsExhausted() && usage.IsObserved:
		facts = append(facts, "used up, only observed")
	case usage.IsExhausted():
		facts = append(facts, "used up, "+Beyond(usage.Quota))
	}
	if !usage.UnknownBefore.IsZero() {
		facts = append(facts, "unknown before "+usage.UnknownBefore.Format(time.DateTime))
	}
	return strings.Join(facts, "; ")
}

// Table has a row for each quota.
func Table(all []loader.Usage, now time.Time) *display.Table {
	const barWidth = 10
	table := &display.Table{Columns: []display.Column{
		{Title: "LIMIT"}, {Title: "QUOTA", Spare: true}, {}, {Title: "USED", Right: true, Spare: true}, {Title: "LEFT", Right: true, Spare: true},
		{Title: "RESETS", Right: true}, {Title: "STATE", Optional: true},
	}}
	for _, usage := range Distinct(all) {
		table.AddCells(display.Cell{Text: Name(usage)}, display.Cell{Text: Allowance(usage.Quota)}, Bar(usage, barWidth),
			display.Cell{Text: Amount(usage, usage.Used)}, display.Cell{Text: Amount(usage, usage.Left())},
			display.Cell{Text: ResetsIn(usage, now) + " (" + resetsAt(usage, now) + ")"}, display.Cell{Text: State(usage)})
	}
	return table
}
