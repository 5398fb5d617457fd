package top

import (
	"slices"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// A delay's plot reaches at least this high, so that noise looks small.
const leastDelayPlotted = 30 * time.Millisecond

// linePlot is the course of a target's line, oldest first.
type linePlot struct {
	// rates is empty unless the rate follows the line, and delays unless round trips are measured.
	rates, delays []uint64
	knowsDelay    bool
}

func linePlotOf(limit loader.Status) (plot linePlot) {
	if limit.Limit.Shared.Rate.Follows() {
		plot.rates = []uint64{limit.Resolved.Shared.Rate.PerSecond}
	}
	if limit.Limit.MeasuresLatency() {
		plot.delays, plot.knowsDelay = []uint64{uint64(limit.Line.Delay)}, limit.Line.KnowsDelay
	}
	return plot
}

// follow puts the earlier values before the new one.
func (p *linePlot) follow(before linePlot) {
	join := func(earlier, last []uint64) []uint64 {
		if last == nil {
			return nil
		}
		return slices.Concat(earlier[max(0, len(earlier)+1-historyLength):], last)
	}
	p.rates, p.delays = join(before.rates, p.rates), join(before.delays, p.delays)
}

// delay returns the last one, or nil if it is not known.
func (p linePlot) delay() *time.Duration {
	if !p.knowsDelay {
		return nil
	}
	return new(time.Duration(p.delays[len(p.delays)-1]))
}

func (p linePlot) delayText(format func(time.Duration) string) string {
	if delay := p.delay(); delay != nil {
		return format(*delay)
	}
	return ""
}

func (p linePlot) height() int { return min(len(p.rates), 1) + min(len(p.delays), 1) }

const lineRateLabel, lineDelayLabel = " line's rate", " line's delay"

func (s *screen) drawLine(p linePlot, l meterLayout) (lines []string) {
	if p.rates != nil {
		now := shortRate(policy.Rate{PerSecond: p.rates[len(p.rates)-1]})
		lines = append(lines, l.line(s.Color.Paint(display.Faint, lineRateLabel), "", "", now, s.Color.Paint(display.Green, plot(p.rates, 1, l.graph)), "", ""))
	}
	if p.delays != nil {
		drawn := s.Color.Paint(display.Yellow, plot(p.delays, uint64(leastDelayPlotted), l.graph))
		lines = append(lines, l.line(s.Color.Paint(display.Faint, lineDelayLabel), "", "", "", drawn, "", p.delayText(shortDelay)))
	}
	return lines
}
