package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

var linesSuite = suite{
	name: "lines",
	method: "Downloads come through a router, and are limited as they reach the receiver. Rates are wire bytes that the receiver " +
		"reads after the first second, as a share of the limit. The ATM line is a tbf on the router that adds 40 bytes to each IP packet " +
		"and fills 53-byte cells, with 600 ms of queue. Unlike a wire, it sends a packet in no time " +
		"if it has credit. Its rows also give the ping that 9 in 10 beat, and the frames that cross as a share of the line's rate.",
	rows: func() (rows []row) {
		rates := []float64{10 * mbit, 100 * mbit}
		for _, rate := range rates {
			rows = append(rows, downloadRow(rate, "cubic", 0), downloadRow(rate, "bbr", 0))
		}
		// On a bare veth, BBR takes the burst for a line of gigabits, which no real line lets it do.
		rows = append(rows, downloadRow(10*mbit, "bbr", 100*mbit))
		for _, rate := range rates {
			rows = append(rows, downloadPingRow(rate))
		}
		rows = append(rows,
			atmRow("4 TCP uploads", mbit, 0.95, false, bulkTCP), atmRow("4 TCP uploads with `gso_max_segs 1`", mbit, 0.95, false, segmentedTCP),
			atmRow("an upload of 100-byte frames", mbit, 0.95, false, smallUDP))
		if emulated {
			return rows // tbf falls short of a download's line rate there
		}
		return append(rows, atmRow("4 TCP downloads", 16*mbit, 0.95, true, bulkTCP),
			atmRow("4 TCP downloads", 2*mbit, 0.95, true, bulkTCP), atmRow("4 TCP downloads", 2*mbit, 0.9, true, bulkTCP))
	},
}

// ifbWith is a peer that shapes what the interface receives. Its script has DEV for the ifb.
func ifbWith(name, script string) limiter {
	return limiter{name: name, peer: true, install: func(t *trial, end *lab.End) {
		scripted("", "link add name ifb9 up txqueuelen 1000 type ifb", "ip", "-batch", "-").install(t, end)
		tc("", script).install(t, &lab.End{Namespace: end.Namespace, Name: "ifb9"})
		tc("", "qdisc add dev DEV ingress\nfilter add dev DEV ingress u32 match u32 0 0 action mirred egress redirect dev ifb9").install(t, end)
	}}
}

func downloadLimiters(rate float64) []limiter {
	policer := nettb("--ingress", "--mode", "police", "--rate", bits(rate)).named("nettb police")
	policer.peer = true
	limiters := []limiter{nettb("--ingress", "--rate", bits(rate)), policer, ifbWith("ifb and htb", htbRoot+htbClass(1, rate))}
	if hasCake() {
		limiters[2] = ifbWith("ifb and cake", "qdisc add dev DEV root cake bandwidth "+bits(rate))
	}
	return limiters
}

// download makes a routed network whose receiver has the limiter.
func (t *trial) download(l limiter) *lab.Network {
	n, _ := t.network(true)
	l.install(t, n.Receiver)
	t.ready()
	return n
}

// modemAt is a line with 600 ms of queue. With a burst of one frame, tbf cuts offloaded packets
// into segments, as a real line sees them.
func modemAt(lineRate float64, options string) limiter {
	return tc("", fmt.Sprintf("qdisc add dev DEV root tbf rate %s burst 2000 latency 600ms %s", bits(lineRate), options))
}

// downloadRow has no line but the veth if lineRate is 0.
func downloadRow(rate float64, congestion string, lineRate float64) row {
	name := fmt.Sprintf("1 TCP download, %s, %s", congestion, rateName(rate))
	if lineRate > 0 {
		name += ", behind a line of " + rateName(lineRate)
	}
	return row{
		name: name, load: loadAt(2 * rate),
		entries: against(func(t *trial, l limiter) sample {
			n := t.download(l)
			if lineRate > 0 {
				modemAt(lineRate, "").install(t, n.Receiver.Peer)
			}
			meters := t.startTCP(n.Sender, n.Receiver, lab.TCP{Congestion: congestion}, 1)
			w := t.watch(n.Receiver, max(tcpWindow(rate), 5*time.Second))
			return sample{w.shares(meters, rate)[0], w.idleSlots(meters)}
		}, downloadLimiters(rate)...),
		show: func(s sample) string { return fmt.Sprintf("%s, %.0f idle", showShare(s), s[1]) },
		targets: []target{
			{"97 to 101%", func(r results) bool { return r.own()[0] >= 0.97 && r.own()[0] <= 1.01 }},
			{"no idle 100 ms", func(r results) bool { return r.own()[1] == 0 }},
		},
	}
}

func pingWithin(ms float64) target {
	return target{fmt.Sprintf("at most %g ms above idle", ms), func(r results) bool { return r.own()[0] <= ms }}
}

func downloadPingRow(rate float64) row {
	return row{
		name: "median ping beside 8 TCP downloads, " + rateName(rate), load: 3 * loadAt(rate),
		entries: against(func(t *trial, l limiter) sample {
			n := t.download(l)
			return t.pingBeside(n.Sender, n.Receiver, "cubic", 8)
		}, downloadLimiters(rate)...),
		show: showPing, targets: []target{pingWithin(2)},
	}
}

// The ATM line's overhead is that of pppoe-llcsnap. tbf and htb add theirs to the frame.
const (
	atmOverhead = "pppoe-llcsnap"
	atmOptions  = "overhead 26 linklayer atm"
)

func bulkTCP(t *trial, n *lab.Network, _ float64) { t.startTCP(n.Sender, n.Receiver, lab.TCP{}, 4) }

func segmentedTCP(t *trial, n *lab.Network, rate float64) {
	scripted("", "link set DEV gso_max_segs 1", "ip", "-batch", "-").install(t, n.Sender)
	bulkTCP(t, n, rate)
}

func smallUDP(t *trial, n *lab.Network, rate float64) {
	t.sendUDP(n.Sender, lab.UDP{Size: 100, Rate: rate}, t.sink(n.Receiver, 0).Addr)
}

func atmLimiters(rate float64, isDownload bool) []limiter {
	flags, peer := []string{"--rate", bits(rate)}, tc
	if isDownload {
		flags, peer = append(flags, "--ingress"), ifbWith
	}
	without := nettb(flags...).named("nettb without `--overhead`")
	without.peer = true
	limiters := []limiter{nettb(append([]string{"--overhead", atmOverhead}, flags...)...), without}
	if hasCake() {
		return append(limiters, peer("cake", fmt.Sprintf("qdisc add dev DEV root cake bandwidth %s %s", bits(rate), atmOverhead)))
	}
	// Pings have a class of their own, or they would wait in htb's queue instead of the modem's.
	class := func(parent, minor int, own float64) string {
		return fmt.Sprintf("class add dev DEV parent 1:%d classid 1:%d htb rate %s ceil %s %s\n", parent, minor, bits(own), bits(rate), atmOptions)
	}
	return append(limiters, peer("htb with a class for pings", htbRoot+class(0, 9, rate)+class(9, 1, 0.8*rate)+class(9, 2, 0.2*rate)+
		"filter add dev DEV parent 1: protocol ip u32 match ip protocol 1 0xff flowid 1:2"))
}

func atmRow(traffic string, lineRate, part float64, isDownload bool, start func(*trial, *lab.Network, float64)) row {
	return row{
		name: fmt.Sprintf("median ping beside %s, %.0f%% of an ATM line of %s", traffic, 100*part, rateName(lineRate)), load: 3 * loadAt(10*mbit),
		entries: against(func(t *trial, l limiter) sample {
			n, modem := t.network(true)
			modemAt(lineRate, atmOptions).install(t, modem)
			limited := n.Sender
			if isDownload {
				limited = n.Receiver
			}
			l.install(t, limited)
			t.ready()
			idle, _ := t.slowPings(n, 10)
			start(t, n, lineRate)
			t.sleep(shortened(8*time.Second, time.Second)) // the modem's queue fills slowly
			first := read(n.Receiver)
			loaded, high := t.slowPings(n, shortened(61, 11))
			last := read(n.Receiver)
			return sample{loaded - idle, loaded, high, 8 * (last.bytes - first.bytes) / last.at.Sub(first.at).Seconds() / lineRate}
		}, atmLimiters(part*lineRate, isDownload)...),
		show:    func(s sample) string { return fmt.Sprintf("%s, %.1f ms, %.0f%%", showPing(s), s[2], 100*s[3]) },
		targets: []target{pingWithin(10)},
	}
}

// slowPings gives the median and the 90th percentile, in milliseconds, of pings that are too few to load a slow line.
func (t *trial) slowPings(n *lab.Network, count int) (median, high float64) {
	pings := must(n.Sender.Ping(t.ctx, n.Receiver.IPv4, count, 83*time.Millisecond))
	slices.Sort(pings.Times)
	return milliseconds(pings.Median()), milliseconds(pings.Times[len(pings.Times)*9/10])
}
