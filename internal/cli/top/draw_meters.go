package top

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// nearlyFull is the share of a limit from which its bar changes colour.
const nearlyFull = 0.9

// meterLayout holds the widths that vary.
type meterLayout struct{ name, rate, limit, bar, graph int }

const dropWidth, queueWidth = 4, 6

func (l meterLayout) line(name, bar, rate, limit, graph, drop, queue string) string {
	return strings.Join([]string{
		fit(name, l.name, lipgloss.Left), fit(bar, l.bar, lipgloss.Left), fit(rate, l.rate, lipgloss.Right), fit(limit, l.limit, lipgloss.Right),
		fit(graph, l.graph, lipgloss.Left), fit(drop, dropWidth, lipgloss.Right), fit(queue, queueWidth, lipgloss.Right),
	}, " ")
}

func (s *screen) drawMeters(height int) []string {
	meters := slices.DeleteFunc(slices.Clone(s.shown.meters), func(m meter) bool {
		return s.only != "" && s.only != limitName(m.target, m.direction)
	})
	if len(meters) == 0 {
		return []string{"", s.absence()}
	}
	hidden := 0
	if len(meters) > height-1 {
		kept := busiest(meters, max(1, height-2))
		meters, hidden = kept, len(meters)-len(kept)
	}
	drawBranches(meters)
	layout := s.layOut(meters)
	lines := []string{s.heading(layout.line("TARGET", "USE", "RATE", "LIMIT", "HISTORY", "DROP", "QUEUE"))}
	spare := height - 1 - len(meters) - min(hidden, 1)
	for i := range meters {
		lines = append(lines, s.drawMeter(&meters[i], layout))
		if more := meters[i].line.height(); more <= spare {
			lines, spare = append(lines, s.drawLine(meters[i].line, layout)...), spare-more
		}
	}
	if hidden > 0 {
		lines = append(lines, s.Color.Paint(display.Faint, fmt.Sprintf("and %d that are less busy; tab shows one limit at a time", hidden)))
	}
	return lines
}

// drawBranches gives the meters below each target their places in its tree.
func drawBranches(meters []meter) {
	for first := 0; first < len(meters); first++ {
		var depths []int
		for _, m := range meters[first:] {
			if m.depth == 0 {
				break
			}
			depths = append(depths, m.depth)
		}
		branches, _ := display.Branches(depths)
		for _, branch := range branches {
			meters[first].branch = branch
			first++
		}
	}
}

func (s *screen) absence() string {
	switch {
	case s.only != "":
		return display.Clean(s.only) + " has no limit any more; tab shows the others."
	case len(s.Targets) > 0:
		return display.Clean(s.Targets[0].String()) + " has no limit any more; waiting for one."
	default:
		return "No limits are set. Name an interface to see its flows: `nettb top eth0`."
	}
}

// busiest keeps the order of the meters. A target counts its rules' traffic, so it is kept before them.
func busiest(meters []meter, count int) []meter {
	order := make([]int, len(meters))
	load := make([]uint64, len(meters))
	var ofTarget uint64
	for i, m := range meters {
		if order[i], load[i] = i, min(m.pace.Passed.Bytes+m.pace.Dropped.Bytes, ofTarget); m.rule != "" {
			continue
		}
		if ofTarget = m.pace.Passed.Bytes + m.pace.Dropped.Bytes; m.state == loader.Broken {
			load[i] = math.MaxUint64
		} else {
			load[i] = ofTarget + 1
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(load[b], load[a]) })
	var kept []meter
	for _, i := range slices.Sorted(slices.Values(order[:count])) {
		kept = append(kept, meters[i])
	}
	return kept
}

func (s *screen) layOut(meters []meter) meterLayout {
	const gaps, leastPictures, longestBar = 6, 12, 30
	l := meterLayout{
		rate:  s.steady("meter rate", max(5, widest(meters, func(m *meter) string { return shortRate(m.pace.In(m.ceiling)) }))),
		limit: 1 + max(5, widest(meters, func(m *meter) string { return m.limitText(shortRate) })),
	}
	spare := s.width - l.rate - l.limit - dropWidth - queueWidth - gaps
	name := widest(meters, (*meter).label)
	if slices.ContainsFunc(meters, func(m meter) bool { return m.line.height() > 0 }) {
		name = max(name, len(lineDelayLabel))
	}
	l.name = max(6, min(name, spare-leastPictures))
	l.bar = max(0, min((spare-l.name)/2, longestBar))
	l.graph = max(0, min(spare-l.name-l.bar, historyLength))
	return l
}

func (m *meter) label() string {
	if m.rule != "" {
		return m.branch + display.Clean(m.rule)
	}
	label := display.Clean(m.target + " " + cmp.Or(m.way, m.direction.String()))
	if m.state == loader.Observing {
		label += " (observing)"
	}
	return label
}

func (s *screen) drawMeter(m *meter, l meterLayout) string {
	name := s.Color.Paint(styleIf(m.rule == "", display.Bold), keepEnd(m.label(), l.name))
	if m.state == loader.Broken || m.state == loader.Pending && m.counters.Passed.Packets == 0 {
		return fit(name, l.name, lipgloss.Left) + " " + s.Color.Paint(display.Red, strings.TrimSuffix(string(m.state)+": "+m.reason, ": "))
	}
	rate := m.pace.In(m.ceiling)
	return l.line(name, s.bar(rate, m.ceiling, l.bar, m.isFull), shortRate(rate), m.limitText(shortRate),
		s.Color.Paint(display.Cyan, graph(m.history, m.ceiling, l.graph)),
		s.Color.Paint(styleIf(m.pace.DropShare() > 0, display.Red), flows.Percent(m.pace.DropShare())), shortDelay(m.queueDelay))
}

func (s *screen) bar(rate, ceiling policy.Rate, width int, isFull bool) string {
	const word = " full"
	if ceiling.IsZero() {
		return ""
	} else if isFull && width > len(word) {
		return s.Color.Paint(display.Yellow, strings.Repeat("■", width-len(word))+word)
	}
	share, style := float64(rate.PerSecond)/float64(ceiling.PerSecond), display.Green
	if share >= nearlyFull {
		style = display.Yellow
	}
	full := min(width, int(math.Round(share*float64(width))))
	return s.Color.Paint(style, strings.Repeat("■", full)) + s.Color.Paint(display.Faint, strings.Repeat("·", width-full))
}

// graph draws the last rates, newest on the right, up to the ceiling or to the highest if that is more.
func graph(history []flows.Pace, ceiling policy.Rate, width int) string {
	rates := make([]uint64, len(history))
	for i, pace := range history {
		rates[i] = pace.In(ceiling).PerSecond
	}
	return plot(rates, max(ceiling.PerSecond, 1), width)
}

// plot draws the last values, up to top or to the highest if that is more.
func plot(values []uint64, top uint64, width int) string {
	blocks := []rune(" ▁▂▃▄▅▆▇")
	values = values[max(0, len(values)-width):]
	for _, value := range values {
		top = max(top, value)
	}
	drawn := []rune(strings.Repeat(" ", width-len(values)))
	for _, value := range values {
		drawn = append(drawn, blocks[int(math.Ceil(float64(value)/float64(top)*float64(len(blocks)-1)))])
	}
	return string(drawn)
}
