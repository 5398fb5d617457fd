package main

import (
	"fmt"
	"strconv"

	"github.com/nettb/nettb/internal/lab"
)

var viewsSuite = suite{
	name: "views",
	method: "Times are of the whole command. `top` runs in an 80x24 pseudo-terminal over flows that all keep sending; its effect on the packet rate " +
		"is measured with one sender, so that it has a CPU to itself, and counts as none up to 3%. `replay` reads a capture of 1,000 UDP flows " +
		"under a shared and a per-flow limit, and its memory is the peak resident size.",
	rows: func() []row {
		long, short := shortened(2_000_000, 200_000), shortened(200_000, 20_000)
		return []row{{
			name:    "`flows` over 65,536 flows",
			entries: []entry{flowsEntry("nettb", 65536), flowsEntry("6,554 flows", 6554)},
			rounds:  3, summary: ratios,
			show: func(s sample) string { return fmt.Sprintf("%.0f ms (all of them as JSON: %.0f ms)", s[0], s[1]) },
			targets: []target{
				{"at most 200 ms", func(r results) bool { return r.own()[0] <= 200 }},
				atMost(12, "6,554 flows"),
			},
		}, {
			name: "`top` over 10,000 flows, share of a core", entries: []entry{{name: "nettb", measure: topCPU}},
			show: showShare, targets: []target{{"under 5%", func(r results) bool { return r.own()[0] < 0.05 }}},
		}, {
			name:    "`top` over 10,000 flows, packet rate",
			entries: []entry{topPacketRateEntry("nettb", true), topPacketRateEntry("without top", false)},
			rounds:  7, show: showPacketRate, summary: ratios, targets: []target{atLeast(0.97, "without top")},
		}, {
			name:    "`replay` of 2,000,000 packets",
			entries: []entry{replayEntry("nettb", long), replayEntry("a tenth of them", short)},
			show:    func(s sample) string { return fmt.Sprintf("%.0f packets/s in %.0f MB", s[0], s[1]/1e6) },
			targets: []target{
				{"at least 200,000 packets/s", func(r results) bool { return r.own()[0] >= 200_000 }},
				{"memory within 1.2 x that of a tenth", func(r results) bool { return r.own()[1] <= 1.2*r.of("a tenth of them")[1] }},
			},
		}}
	},
}

// tracked makes a network whose limit passes everything and has room for some flows.
func (t *trial) tracked(flows int) *lab.Network {
	return t.limited(nettb("--mode", "police", "--rate", bits(aboveLoad), "--max-flows", strconv.Itoa(2*flows)), false)
}

func flowsEntry(name string, flows int) entry {
	return entry{name: name, measure: func(t *trial) sample {
		n := t.tracked(flows)
		must(lab.Frames{Frame: frames(n, smallFrame, 0, flows), Count: flows}.Send(t.ctx, n.Sender))
		table := timed(func() { t.nettb(n.Sender.Namespace, "flows") })
		var text []byte
		all := timed(func() { text = t.nettb(n.Sender.Namespace, "flows", "--json", "--limit", strconv.Itoa(2*flows)) })
		if listed := len(decode[struct{ Flows []struct{} }](text).Flows); listed != flows {
			check(fmt.Errorf("nettb lists %d of %d flows", listed, flows))
		}
		return sample{table, all}
	}}
}
