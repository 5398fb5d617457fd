package main

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

var shapeSuite = suite{
	name: "shape",
	method: "Default settings, on the sender's own interface (local) or on a router's (forwarded). Rates are wire bytes at the receiver " +
		"after the first second, as a share of the limit, over 3 s or, at low rates, up to 30 s; slow cases run side by side in separate namespaces. " +
		"tbf and htb have a 5 ms burst, and tbf a 50 ms queue.",
	rows: func() (rows []row) {
		rates := []float64{10 * mbit, 100 * mbit, gbit, 5 * gbit}
		if emulated {
			rates = []float64{mbit, 10 * mbit, 100 * mbit}
		}
		for _, rate := range rates {
			for _, flows := range []int{1, 8} {
				for _, congestion := range congestions {
					rows = append(rows, shapedTCPRow(rate, flows, congestion, false), shapedTCPRow(rate, flows, congestion, true))
				}
			}
		}
		if hasFQ() {
			rows = append(rows, flowRateRow("cubic"), flowRateRow("bbr"))
		}
		rows = append(rows,
			pingRow(10*mbit, "cubic", false), pingRow(10*mbit, "bbr", true),
			pingRow(100*mbit, "bbr", false), pingRow(100*mbit, "cubic", true),
			besideFloodRow("cubic"), besideFloodRow("bbr"), onePacketFlowsRow(), leakyRow())
		rows = append(rows,
			shortQueueRow("shape", 10*mbit, "50ms", 1), shortQueueRow("shape", 10*mbit, "50ms", 8),
			shortQueueRow("shape", 100*mbit, "2ms", 1), shortQueueRow("leaky", 10*mbit, "50ms", 1))
		if hasQdisc("netem") {
			rows = append(rows, longPathRow("cubic"), longPathRow("bbr"))
		}
		return rows
	},
}

var congestions = []string{"cubic", "bbr"}

// shapers is nettb with nothing but a rate, and its peers.
func shapers(rate float64) []limiter { return withShapers(nettb("--rate", bits(rate)), rate) }

// shapedTCP measures the share of the rate that arrives, the idle slots, and Jain's index.
func shapedTCP(rate float64, flows int, congestion string, forwarded bool) func(*trial, limiter) sample {
	return func(t *trial, l limiter) sample {
		n := t.limited(l, forwarded)
		t.ready()
		meters := t.startTCP(n.Sender, n.Receiver, lab.TCP{Congestion: congestion}, flows)
		w := t.watch(n.Receiver, tcpWindow(rate))
		return sample{w.tcpRate() / rate, w.idleSlots(meters), jain(w.shares(meters, rate))}
	}
}

func shapedTCPRow(rate float64, flows int, congestion string, forwarded bool) row {
	r := row{
		name: fmt.Sprintf("%d TCP, %s, %s, %s", flows, congestion, pathName(forwarded), rateName(rate)), load: loadAt(rate),
		entries: against(shapedTCP(rate, flows, congestion, forwarded), shapers(rate)...),
		show: func(s sample) string {
			text := showShare(s)
			if rate >= 100*mbit && s[1] > 0 {
				text += fmt.Sprintf(", %.0f idle", s[1])
			}
			if flows > 1 {
				text += fmt.Sprintf(", Jain %.3f", s[2])
			}
			return text
		},
		targets: []target{within(2, 0)},
	}
	if rate >= 100*mbit {
		r.targets = append(r.targets, target{"no idle 100 ms", func(r results) bool { return r.own()[1] == 0 }})
	}
	if flows > 1 {
		r.targets = append(r.targets, target{"Jain at least 0.95", func(r results) bool { return r.own()[2] >= 0.95 }})
	}
	return r
}

// shortQueueRow gives a queue that one offloaded packet fills. A drop stalls BBR the longest.
func shortQueueRow(mode string, rate float64, queue string, flows int) row {
	return row{
		name: fmt.Sprintf("%d TCP, bbr, local, %s, `%s` with a queue of %s", flows, rateName(rate), mode, queue), load: loadAt(rate),
		entries: against(shapedTCP(rate, flows, "bbr", false), nettb("--mode", mode, "--rate", bits(rate), "--queue", queue)),
		show:    showShare, targets: []target{within(2, 0)},
	}
}

func flowRateRow(congestion string) row {
	const flows, rate = 8, 3 * mbit
	return row{
		name: fmt.Sprintf("8 TCP, %s, `--flow-rate` of %s", congestion, rateName(rate)), load: loadAt(flows * rate),
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, false)
			t.ready()
			meters := t.startTCP(n.Sender, n.Receiver, lab.TCP{Congestion: congestion}, flows)
			return extremes(t.watch(n.Receiver, 12*time.Second).shares(meters, rate))
		}, nettb("--flow-rate", bits(rate))),
		show: showRange, targets: []target{within(3, 0, 1)},
	}
}

func pingRow(rate float64, congestion string, forwarded bool) row {
	r := row{
		name: fmt.Sprintf("median ping beside 8 TCP, %s, %s, %s", congestion, pathName(forwarded), rateName(rate)),
		load: 3 * loadAt(rate),
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, forwarded)
			t.ready()
			return t.pingBeside(n.Sender, n.Receiver, congestion, 8)
		}, shapers(rate)...),
		show: showPing, targets: []target{quickPing},
	}
	if hasCake() {
		r.targets = append(r.targets, target{"no worse than cake", func(r results) bool { return r.own()[1] <= r.of("cake")[1] }})
	}
	return r
}

func besideFloodRow(congestion string) row {
	const rate = 20 * mbit
	return row{
		name: fmt.Sprintf("1 TCP, %s, beside a forwarded UDP flood of 3 times %s", congestion, rateName(rate)), load: loadAt(10 * rate),
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, true)
			t.ready()
			meters := t.startTCP(n.Sender, n.Receiver, lab.TCP{Congestion: congestion}, 1)
			t.sendUDP(n.Sender, lab.UDP{Size: 1442, Rate: 3 * rate}, netip.AddrPortFrom(n.Receiver.IPv4, 9))
			return t.watch(n.Receiver, 4*time.Second).shares(meters, rate)
		}, shapers(rate)...),
		show: showShare, targets: []target{{"at least 40%", func(r results) bool { return r.own()[0] >= 0.4 }}},
	}
}

func onePacketFlowsRow() row {
	const size = 128
	rate := 20 * mbit
	if emulated {
		rate = 2 * mbit
	}
	return row{
		name: "one-packet flows at 3 times " + rateName(rate),
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, false)
			t.send(n.Sender, lab.Frames{Frame: frames(n, size, 0, endless), PerSecond: 3 * rate / (8 * size)})
			// Under fq, sparse packets add to what was scheduled before them, until that has left.
			early := t.watchNow(n.Receiver, 2*time.Second).rate() / rate
			return sample{t.watchNow(n.Receiver, 2*time.Second).rate() / rate, early}
		}, shapers(rate)...),
		show:    func(s sample) string { return fmt.Sprintf("%s, after %.1f%% in the first 2 s", showShare(s), 100*s[1]) },
		targets: []target{within(2, 0)},
	}
}

// leakyRow gives its rate in bytes, which HTB can shape too. The input is 20% above it.
func leakyRow() row {
	const size, rate = 250, 5000 * 250 * 8
	const burst, period = 5 * 64, 53 * time.Millisecond // whole batches of the sender
	return row{
		name: "`leaky`, 320 packets at once every 53 ms, 5,000 a second out: 20 ms windows",
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, false)
			sink := t.sink(n.Receiver, 0)
			frame := n.Sender.UDPFrame(netip.AddrPortFrom(n.Sender.IPv4, 9), sink.Addr, make([]byte, size-payloadAt))
			start := time.Now()
			t.send(n.Sender, lab.Frames{Frame: func(i int) []byte {
				time.Sleep(time.Until(start.Add(time.Duration(i/burst) * period)))
				return frame
			}})
			w := t.watch(n.Receiver, 2*time.Second)
			t.sleep(200 * time.Millisecond)
			rates := extremes(sink.Rates(w.from, w.to, 20*time.Millisecond))
			return sample{rates[0] / rate, rates[1] / rate}
		}, withShapers(nettb("--mode", "leaky", "--rate", bits(rate), "--queue", "200ms"), rate)...),
		show: showRange, targets: []target{within(10, 0, 1)},
	}
}

func longPathRow(congestion string) row {
	const rate = 20 * mbit
	return row{
		name: fmt.Sprintf("1 TCP, %s, forwarded, 40 ms round trip, %s", congestion, rateName(rate)), load: loadAt(rate),
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, true)
			tc("", "qdisc add dev DEV root netem delay 40ms limit 10000").install(t, n.Receiver)
			t.ready()
			t.startTCP(n.Sender, n.Receiver, lab.TCP{Congestion: congestion}, 1)
			return sample{t.watch(n.Receiver, 6*time.Second).tcpRate() / rate}
		}, append(shapers(rate), police(rate).named("nettb police"))...),
		show: showShare, targets: []target{{"at least 90%", func(r results) bool { return r.own()[0] >= 0.9 }}},
	}
}
