package top

import (
	"slices"
	"strings"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/policy"
)

// draw returns the whole screen: a title, the meters, the flows and a line of keys.
func (s *screen) draw() string {
	if s.width <= 0 || s.height <= 0 {
		s.width, s.height = 80, 24 // a serial line reports no size
	}
	lines, outcome := []string{s.title()}, s.drawOutcome()
	if s.showsHelp {
		lines = append(lines, strings.Split(help, "\n")...)
	} else {
		lines = slices.Concat(lines, s.drawMeters(max(2, (s.height-3)/2)), s.drawQuotas(s.height/6), []string{""})
		lines = append(lines, s.drawFlows(s.height-len(lines)-len(outcome)-1)...)
	}
	lines = append(lines, make([]string, max(0, s.height-len(lines)))...)
	lines = slices.Concat(lines[:s.height-len(outcome)-1], outcome, []string{s.footer()})
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, s.width, "…")
	}
	return strings.Join(lines, "\n")
}

// drawOutcome shows the command that a key has run, and why it has failed.
func (s *screen) drawOutcome() (lines []string) {
	add := func(style display.Style, text string) {
		for _, line := range display.Wrap(display.Clean(text), s.width, 2) {
			lines = append(lines, s.Color.Paint(style, line))
		}
	}
	if s.outcome.command != "" && !s.showsHelp {
		add(display.Cyan, map[bool]string{true: "running: ", false: "ran: "}[s.isActing]+s.outcome.command)
	}
	if s.outcome.err != nil && !s.showsHelp {
		add(display.Red, s.outcome.err.Error())
	}
	return lines[:min(len(lines), s.height/4)]
}

func (s *screen) title() string {
	noun := "flow"
	if s.Grouping != "" {
		noun = "group"
	}
	facts := []string{display.Plural(len(s.listed), noun) + " by " + string(s.Order)}
	if s.Grouping != "" {
		facts = append(facts, "per "+string(s.Grouping))
	}
	if s.Filter.Throttled {
		facts = append(facts, "throttled")
	}
	if s.search != "" {
		facts = append(facts, "/"+s.search)
	}
	if s.scroll > 0 {
		facts = append(facts, "from "+display.Number(uint64(s.scroll+1)))
	}
	clock := s.shown.at.Format(time.TimeOnly)
	if s.isPaused {
		clock = s.Color.Paint(display.Yellow, "PAUSED") + " " + clock
	}
	left := s.Color.Paint(display.Bold, "nettb top") + "  " + display.Clean(strings.Join(facts, ", "))
	return fit(left, s.width-lipgloss.Width(clock)-1, lipgloss.Left) + " " + clock
}

func (s *screen) footer() string {
	switch {
	case s.isTyping:
		return "filter: " + display.Clean(s.search) + "█  " + s.Color.Paint(display.Faint, "enter keeps it, esc clears it")
	case s.failure != nil:
		return s.Color.Paint(display.Red, "not updated: "+s.failure.Error())
	default:
		return s.Color.Paint(display.Faint, keyHints)
	}
}

// heading draws a line of titles as a band across the screen.
func (s *screen) heading(titles string) string {
	return lipgloss.NewStyle().Reverse(bool(s.Color)).Render(fit(titles, s.width, lipgloss.Left))
}

// fit cuts or pads text to a width.
func fit(text string, width int, side lipgloss.Position) string {
	text = ansi.Truncate(text, max(width, 0), "…")
	padding := strings.Repeat(" ", max(0, width-lipgloss.Width(text)))
	if side == lipgloss.Right {
		return padding + text
	}
	return text + padding
}

// keepEnd cuts text from the left, since names and addresses differ most at their ends.
func keepEnd(text string, width int) string {
	if excess := lipgloss.Width(text) - width; excess > 0 {
		return ansi.TruncateLeft(text, excess+1, "…")
	}
	return text
}

var shortUnits = strings.NewReplacer("bit/s", "", " ", "")

// shortRate leaves out the unit of a rate in bits: "12.3M".
func shortRate(rate policy.Rate) string {
	if rate.Packets && rate.PerSecond >= 1000 {
		return shortUnits.Replace(display.Rate(float64(rate.PerSecond))) + "pps"
	}
	return shortUnits.Replace(flows.Rate(rate))
}

func shortDelay(delay time.Duration) string {
	if delay == 0 {
		return "-"
	}
	return shortUnits.Replace(display.Duration(delay))
}

func styleIf(condition bool, style display.Style) display.Style {
	if condition {
		return style
	}
	return display.Plain
}

func limitName(target string, direction policy.Direction) string {
	return target + " " + direction.String()
}

// widest returns the width of the widest of the items' texts.
func widest[T any](items []T, text func(*T) string) int {
	widths := []int{0}
	for i := range items {
		widths = append(widths, lipgloss.Width(text(&items[i])))
	}
	return slices.Max(widths)
}
