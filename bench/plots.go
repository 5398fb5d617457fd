package main

import (
	"fmt"
	"html"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

const (
	plotFile   = "docs/img/algorithms.svg"
	plotRate   = 4 * mbit
	plotLength = 3 * time.Second
	plotSlot   = 40 * time.Millisecond
)

var plotsSuite = suite{
	name: "plots",
	method: "One UDP flow sends a long burst, a stretch below the rate and a short burst through each algorithm at 4 Mbit/s. " +
		"The plot is the wire rate at the receiver in 40 ms slots, by the kernel's timestamps; what was offered is the same input measured with no limit.",
	rows: func() []row {
		var limiters []limiter
		for _, p := range panels {
			limiters = append(limiters, nettb(strings.Fields(p.flags)...).named(p.title))
		}
		return []row{{
			name: "algorithms, bytes that arrive", entries: against(burstyOutput, append(limiters, unlimited)...),
			show: func(s sample) string {
				total := 0.0
				for _, rate := range s {
					total += rate / 8 * plotSlot.Seconds()
				}
				return fmt.Sprintf("%.0f kB", total/1000)
			},
			summary: func(r results) string {
				check(os.MkdirAll(filepath.Dir(plotFile), 0o755))
				check(os.WriteFile(plotFile, []byte(drawPanels(r)), 0o644))
				return panels[0].title + "; drawn in " + plotFile
			},
		}}
	},
}

var panels = []struct{ title, flags string }{
	{"token bucket", "--mode police --rate 4mbit --burst 150kB"},
	{"token bucket with a queue", "--mode shape --rate 4mbit --burst 150kB --queue 400kB"},
	{"token and leaky bucket", "--mode shape --rate 4mbit --burst 150kB --queue 400kB --peak 8mbit"},
	{"leaky bucket", "--mode leaky --rate 4mbit --queue 400kB"},
	{"fixed window", "--quota 120kB/240ms"},
	{"sliding window", "--quota 120kB/240ms --window sliding"},
}

// burstyInput is what the sender offers, in order.
var burstyInput = []struct {
	start, length time.Duration
	rate          float64
}{
	{120 * time.Millisecond, 240 * time.Millisecond, 12 * mbit},
	{1400 * time.Millisecond, 400 * time.Millisecond, 2 * mbit},
	{2200 * time.Millisecond, 120 * time.Millisecond, 12 * mbit},
}

func burstyOutput(t *trial, l limiter) sample {
	const size = 1000
	n := t.limited(l, false)
	sink := t.sink(n.Receiver, 0)
	frame := n.Sender.UDPFrame(netip.AddrPortFrom(n.Sender.IPv4, 9), sink.Addr, make([]byte, size-payloadAt))
	start := t.nextWindow(n.Sender)
	for _, part := range burstyInput {
		t.sleep(time.Until(start.Add(part.start)))
		perSecond := part.rate / (8 * size)
		t.send(n.Sender, lab.Frames{Frame: func(int) []byte { return frame }, PerSecond: perSecond, Count: int(perSecond * part.length.Seconds())})
	}
	t.sleep(time.Until(start.Add(plotLength + 100*time.Millisecond)))
	return sink.Rates(start, start.Add(plotLength), plotSlot)
}

// The size of one panel's plotting area, the room around it, and the rate at its top.
const (
	plotWidth, plotHeight = 700, 110
	plotLeft, plotAbove   = 70, 40
	plotBelow             = 20
	plotTop               = 14 * mbit
)

func plotY(rate float64) float64 { return plotHeight * (1 - min(rate, plotTop)/plotTop) }

func drawPanels(r results) string {
	const step = plotAbove + plotHeight + plotBelow
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#24292f">
<title>Offered and measured output rate of each algorithm</title>
<rect width="100%%" height="100%%" fill="white"/>
`, plotLeft+plotWidth+20, step*len(panels)+35)
	for i, p := range panels {
		fmt.Fprintf(&svg, `<g transform="translate(%d %d)">
<text y="-10" font-size="14" font-weight="bold">%s</text>
<text x="%d" y="-10" text-anchor="end" font-family="monospace" font-size="11">%s</text>
<path d="%s" fill="#d8dee4"/>
<path d="%s" fill="#0969da" fill-opacity="0.25" stroke="#0969da" stroke-width="1.5"/>
<path d="M0 %.1fH%[4]d" stroke="#cf222e" stroke-dasharray="4 4"/>
%[9]s</g>
`, plotLeft, i*step+plotAbove, html.EscapeString(p.title), plotWidth, html.EscapeString(p.flags),
			steps(r.of(unlimited.name)), steps(r.of(p.title)), plotY(plotRate), axes())
	}
	fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="middle">grey: offered; blue: arrived; dashed: the rate</text>
</svg>
`, plotLeft+plotWidth/2, step*len(panels)+22)
	return svg.String()
}

// steps is the outline of a rate for each slot.
func steps(rates sample) string {
	path := fmt.Sprintf("M0 %d", plotHeight)
	for i, rate := range rates {
		path += fmt.Sprintf("V%.1fH%.1f", plotY(rate), float64((i+1)*plotWidth)/float64(len(rates)))
	}
	return path + fmt.Sprintf("V%d", plotHeight)
}

func axes() string {
	svg := fmt.Sprintf(`<path d="M0 0V%dH%d" fill="none" stroke="#57606a"/>`+"\n", plotHeight, plotWidth)
	for rate := plotRate; rate < plotTop; rate += plotRate {
		svg += fmt.Sprintf(`<text x="-6" y="%.0f" text-anchor="end">%s</text>`+"\n", plotY(rate)+4, rateName(rate))
	}
	for at := time.Duration(0); at <= plotLength; at += time.Second {
		svg += fmt.Sprintf(`<text x="%d" y="%d" text-anchor="middle">%g s</text>`+"\n", int64(plotWidth*at/plotLength), plotHeight+15, at.Seconds())
	}
	return svg
}
