package replay

import (
	"fmt"
	"html"
	"math"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// The plotting area, and the room around it.
const (
	plotWidth, plotHeight = 760, 280
	plotLeft, plotRight   = 100, 40
	plotAbove, plotBelow  = 60, 55
	plotTicks             = 6 // at most, on each axis

	offeredStyle = `fill="#d0d7de"`
	passedStyle  = `fill="#0969da" fill-opacity="0.3" stroke="#0969da" stroke-width="1.2"`
	limitStyle   = `stroke="#cf222e" stroke-width="1.5" stroke-dasharray="6 4"`
)

type plot struct {
	strings.Builder
	*Timeline
	limit   policy.Rate
	topRate float64
}

// SVG draws the offered and the passed rate over time, in the unit of limit, which may be zero.
func (t *Timeline) SVG(title string, limit policy.Rate) string {
	t.smooth()
	p := &plot{Timeline: t, limit: limit, topRate: max(float64(limit.PerSecond), 10)}
	for _, s := range t.slots {
		p.topRate = max(p.topRate, p.rateOf(s.offered), p.rateOf(s.passed))
	}
	p.topRate *= 1.05
	fmt.Fprintf(p, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12">
<title>%[3]s</title>
<rect width="%[1]d" height="%[2]d" fill="white"/>
<g transform="translate(%[4]d %[5]d)">
<text y="-38" font-size="15" font-weight="bold">%[3]s</text>
`, plotLeft+plotWidth+plotRight, plotAbove+plotHeight+plotBelow, html.EscapeString(display.Clean(title)), plotLeft, plotAbove)
	p.series("offered", 0, offeredStyle, func(s slot) maps.Count { return s.offered })
	p.series("passed", 1, passedStyle, func(s slot) maps.Count { return s.passed })
	if !limit.IsZero() {
		fmt.Fprintf(p, `<path d="M0 %.1fH%dM200 -15h20" %s/><text x="226" y="-11">limit, %s</text>`+"\n",
			p.y(float64(limit.PerSecond)), plotWidth, limitStyle, limit)
	}
	p.axes()
	return p.String() + "</g>\n</svg>\n"
}

func (p *plot) rateOf(count maps.Count) float64 {
	if p.limit.Packets {
		return float64(count.Packets) / p.width.Seconds()
	}
	return 8 * float64(count.Bytes) / p.width.Seconds()
}

func (p *plot) y(rate float64) float64 { return plotHeight * (1 - rate/p.topRate) }

// series draws an area of steps, and its entry at a place in the legend.
func (p *plot) series(name string, place int, style string, count func(slot) maps.Count) {
	fmt.Fprintf(p, `<rect x="%d" y="-21" width="20" height="12" %s/><text x="%d" y="-11">%s</text>`+"\n", 100*place, style, 100*place+26, name)
	fmt.Fprintf(p, `<path id="%s" %s d="M0 %d`, name, style, plotHeight)
	for i, s := range p.slots {
		fmt.Fprintf(p, "V%.1fH%.1f", p.y(p.rateOf(count(s))), float64((i+1)*plotWidth)/float64(len(p.slots)))
	}
	fmt.Fprintf(p, "V%d\"/>\n", plotHeight)
}

func (p *plot) axes() {
	fmt.Fprintf(p, `<path d="M0 0V%dH%d" fill="none" stroke="#57606a"/>`+"\n", plotHeight, plotWidth)
	for _, rate := range ticks(p.topRate) {
		label := display.Rate(rate)
		if p.limit.Packets {
			label = display.Number(uint64(rate)) + " pps"
		}
		fmt.Fprintf(p, `<path d="M0 %.1fh-4" stroke="#57606a"/><text x="-8" y="%.1f" text-anchor="end">%s</text>`+"\n", p.y(rate), p.y(rate)+4, label)
	}
	length := float64(p.width) * float64(len(p.slots))
	for _, at := range ticks(length) {
		fmt.Fprintf(p, `<path d="M%.1f %dv4" stroke="#57606a"/><text x="%.1[1]f" y="%[3]d" text-anchor="middle">%[4]s</text>`+"\n",
			plotWidth*at/length, plotHeight, plotHeight+18, time.Duration(at))
	}
	fmt.Fprintf(p, `<text x="%d" y="%d" text-anchor="middle">time since the first packet, in steps of %s</text>`+"\n", plotWidth/2, plotHeight+42, p.width)
}

// ticks returns round values from 0 up to top.
func ticks(top float64) (values []float64) {
	step := math.Pow10(int(math.Floor(math.Log10(top / plotTicks))))
	for _, factor := range []float64{2, 2.5, 2} {
		if top/step > plotTicks {
			step *= factor
		}
	}
	for i := 0.0; i*step <= top; i++ {
		values = append(values, i*step)
	}
	return values
}
