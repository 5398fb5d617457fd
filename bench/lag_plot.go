package main

import (
	"fmt"
	"math"
	"os"
	"strings"
)

const lagPlotFile = "docs/img/lag.svg"

var plottedScenarios = []lagScenario{{2, 40, 4, fromLocal}, {20, 20, 4, 0}, {20, 20, 32, 0}, {20, 20, 4, asDownload}}

// drawLag draws the game's delay as bars on a logarithmic scale, if all of its rows were measured.
func drawLag(byRow map[string]results) {
	const width, left, decade, top, barHeight, groupHeight, leastMs = 760, 250, 110, 62, 14, 58, 0.1
	series := []struct{ name, colour string }{{"nettb", "#1f6feb"}, {cakeName, "#d29922"}, {noShaperName, "#8b949e"}}
	xOf := func(ms float64) float64 { return left + decade*math.Log10(max(ms, leastMs)/leastMs) }
	bottom := top + groupHeight*len(plottedScenarios)

	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#24292f">`, width, bottom+24)
	add(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	add(`<text x="12" y="22" font-size="14" font-weight="bold">How much later a game's packets arrive on a busy line (99th percentile)</text>`)
	for i, s := range series {
		add(`<rect x="%d" y="34" width="12" height="12" fill="%s"/><text x="%d" y="44">%s</text>`, left+90*i, s.colour, left+90*i+17, s.name)
	}
	for _, ms := range []float64{0.1, 1, 10, 100, 1000} {
		add(`<path d="M%.0f %dV%d" stroke="#d8dee4"/><text x="%.0f" y="%d" text-anchor="middle">%g ms</text>`, xOf(ms), top-6, bottom-4, xOf(ms), bottom+12, ms)
	}
	for group, scenario := range plottedScenarios {
		outcomes, y := byRow[scenario.String()], top+group*groupHeight
		if outcomes == nil || !*withPeers || *quick {
			return
		}
		add(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+25, scenario)
		for i, s := range series {
			ms, y := outcomes.of(s.name)[gameDelay], y+i*barHeight
			add(`<rect x="%d" y="%d" width="%.0f" height="%d" fill="%s"/><text x="%.0f" y="%d">%.1f</text>`,
				left, y, max(xOf(ms)-left, 1), barHeight-2, s.colour, xOf(ms)+5, y+10, ms)
		}
	}
	add(`</svg>`)
	check(os.WriteFile(lagPlotFile, []byte(svg.String()), 0o644))
}
