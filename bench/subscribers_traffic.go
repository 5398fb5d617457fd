package main

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/lab"
)

// moreAddress gives the receiver a further IPv4 address.
func moreAddress(n *lab.Network, host byte) netip.Addr {
	bytes := n.Receiver.IPv4.As4()
	bytes[3] = host
	address := netip.AddrFrom4(bytes)
	check(n.Receiver.AddAddress(netip.PrefixFrom(address, 24)))
	check(n.Receiver.Peer.AddNeighbour(address))
	return address
}

// undisturbedRow holds one subscriber to so low a rate that a moment without its plan, or new credit,
// would show. The other loses packets if it ever meets the rate for unknown addresses.
func undisturbedRow() row {
	const size, heldRate, heldBurst = 1000, 1000, 1514
	type count struct{ Packets float64 }
	type listed struct {
		Name            string
		Passed, Dropped count
	}
	measure := func(t *trial) sample {
		n, end := t.network(false)
		addresses := []netip.Addr{n.Receiver.IPv4, moreAddress(n, 3)}
		load := func(i int) {
			file := t.subscriberFile(100_000, usualPlan,
				fmt.Sprintf("free,%s,10gbit", addresses[0]), fmt.Sprintf("held,%s,1kbit", addresses[1]), fmt.Sprintf("changing,192.0.2.%d,1mbit", i))
			t.nettb(end.Namespace, "set", end.Name, "--subscribers", file, "--mode", "police", "--flow-rate", "1mbit")
		}
		load(0)
		ctx, stop := context.WithCancel(t.ctx)
		defer stop()
		var sending errgroup.Group
		var sent [2]int
		before, start := read(n.Receiver), time.Now()
		for i, address := range addresses {
			sink := must(n.Receiver.Listen(address, 0))
			t.cleanup(sink.Close)
			sending.Go(func() (err error) {
				sent[i], err = lab.UDP{Size: size, Rate: 100 * mbit}.Send(ctx, n.Sender, sink.Addr)
				return err
			})
		}
		for i := range shortened(5, 1) {
			load(1 + i)
			t.nettb(end.Namespace, "subscribers", "set", end.Name, "new", "--addresses", "198.51.100.1", "--down", "1mbit")
			t.nettb(end.Namespace, "subscribers", "remove", end.Name, "customer-1")
		}
		stop()
		check(sending.Wait())
		allowed := math.Floor((heldRate/8*time.Since(start).Seconds() + heldBurst + size) / size)
		all := decode[struct{ Subscribers []listed }](t.nettb(end.Namespace, "subscribers", "list", end.Name, "--json", "--sort", "bytes", "--limit", "2")).Subscribers
		free, held := all[0], all[1]
		miscounted := math.Abs(float64(sent[1])-held.Passed.Packets-held.Dropped.Packets) + math.Abs(read(n.Receiver).packets-before.packets-free.Passed.Packets-held.Passed.Packets)
		return sample{float64(sent[0]) - free.Passed.Packets, float64(sent[0]), held.Passed.Packets, allowed, miscounted}
	}
	return row{
		name: "two others during 5 reloads, sets and removals", entries: []entry{{name: "nettb", measure: measure}},
		show: func(s sample) string {
			return fmt.Sprintf("one lost %.0f of %.0f packets; the other passed %.0f, with credit for %.0f; %.0f miscounted", s[0], s[1], s[2], s[3], s[4])
		},
		targets: []target{
			between("none lost", 0, 0, 0), {"none unlimited", func(r results) bool { return r.own()[2] <= r.own()[3] }}, between("all counted", 4, 0, 0),
		},
	}
}

// packetRateToSubscribers sends to every tenth subscriber.
func packetRateToSubscribers(t *trial, l limiter) sample {
	const busy = 10_000
	n := t.limited(l, false)
	return t.packetRateInTurns(n, busy, func(sender int) func(int) []byte {
		next := frames(n, smallFrame, sender, 1)
		return func(i int) []byte {
			frame, to := next(i), subscriberAddress(10*(i%(busy/packetSenders)*packetSenders+sender)).As4()
			copy(frame[addressesAt+4:], to[:])
			return frame
		}
	})
}

// subscriberPacketRateRow gives both limits room for every flow.
func subscriberPacketRateRow() row {
	const plain = "`--per dst`"
	flags := []string{"--mode", "police", "--max-flows", "32768"}
	withPlans := limiter{name: "nettb", install: func(t *trial, end *lab.End) {
		nettb(append([]string{"--subscribers", t.subscriberFile(100_000, usualPlan)}, flags...)...).install(t, end)
	}}
	return takingTurns(row{
		name: "packet rate, 10,000 of them busy", rounds: 7, show: showPacketRate, summary: ratios, targets: []target{atLeast(0.9, plain)},
		entries: against(packetRateToSubscribers, withPlans, nettb(slices.Concat(flags, []string{"--flow-rate", "100mbit", "--per", "dst"})...).named(plain)),
	})
}

// planRows send over IPv4 and IPv6 at once.
func planRows() (rows []row) {
	mode := "policed"
	if hasFQ() {
		mode = "shaped"
	}
	for _, c := range []struct {
		rate    float64
		isFlood bool
	}{{20 * mbit, false}, {20 * mbit, true}, {2 * mbit, false}} {
		rate, isFlood := c.rate, c.isFlood
		measure := func(t *trial) sample {
			n, end := t.network(true)
			own := fmt.Sprintf("own,\"%s, %s/64\",%s", n.Receiver.IPv4, n.Receiver.IPv6, bits(rate))
			nettb("--subscribers", t.subscriberFile(manySubscribers(), usualPlan, own)).install(t, end)
			t.ready()
			var meters []*lab.Meter
			for _, isIPv6 := range []bool{false, true} {
				if !isFlood {
					meters = append(meters, t.startTCP(n.Sender, n.Receiver, lab.TCP{IPv6: isIPv6}, 1)...)
					continue
				}
				sink := must(n.Receiver.Listen(n.Receiver.Addr(isIPv6), 0))
				t.cleanup(sink.Close)
				t.sendUDP(n.Sender, lab.UDP{Size: 1442, Rate: rate}, sink.Addr)
				meters = append(meters, sink.Meter)
			}
			t.sleep(settling)
			parts := t.watchNow(n.Receiver, shortened(max(2*shareWindow, tcpWindow(rate)), time.Second)).shares(meters, rate)
			return sample{parts[0] + parts[1], parts[0], parts[1]}
		}
		rows = append(rows, row{
			name: fmt.Sprintf("a plan of %s, %s, %s over IPv4 and IPv6", rateName(rate), mode, map[bool]string{false: "TCP", true: "a flood"}[isFlood]),
			load: loadAt(2 * rate), entries: []entry{{name: "nettb", measure: measure}}, targets: []target{within(2, 0)},
			show: func(s sample) string { return fmt.Sprintf("%.1f%% (%.1f and %.1f)", 100*s[0], 100*s[1], 100*s[2]) },
		})
	}
	return rows
}

// boostRows measure the rate during a boost and after it. What passes beyond the plan gives its size.
func boostRows() (rows []row) {
	// A policer lets TCP make up for a pause with a quarter of a second's worth, which a short window would show.
	lasts := shortened(12*time.Second, 4*time.Second)
	plan, peak := sharedRate()/4, sharedRate()
	burst := peak / 8 * lasts.Seconds()
	for _, isFlood := range []bool{false, true} {
		rateOf := map[bool]func(window) float64{false: window.tcpRate, true: window.rate}[isFlood]
		measure := func(t *trial) sample {
			n, end := t.network(true)
			nettb("--subscribers", t.subscriberFile(1, usualPlan, fmt.Sprintf("own,%s,%s", n.Receiver.IPv4, bits(plan)))).install(t, end)
			t.nettb(end.Namespace, "subscribers", "set", end.Name, "own", "--burst", fmt.Sprintf("%.0fB", burst), "--peak", bits(peak))
			t.ready()
			first := read(n.Receiver)
			if isFlood {
				t.sendUDP(n.Sender, lab.UDP{Size: 1442, Rate: 1.5 * peak}, t.sink(n.Receiver, 0).Addr)
			} else {
				t.startTCP(n.Sender, n.Receiver, lab.TCP{}, 1)
			}
			t.sleep(lasts / 12)
			during := t.watchNow(n.Receiver, lasts*10/12)
			t.sleep(lasts / 4)
			after := t.watchNow(n.Receiver, lasts*10/12)
			last := read(n.Receiver)
			whole := window{first.at, last.at, last.packets - first.packets, last.bytes - first.bytes}
			boosted := (rateOf(whole) - plan) / 8 * whole.seconds() / (1 - plan/peak)
			return sample{boosted / burst, rateOf(during) / peak, rateOf(after) / plan}
		}
		rows = append(rows, row{
			name: fmt.Sprintf("a boost from %s to %s, %s", rateName(plan), rateName(peak), map[bool]string{false: "TCP", true: "a flood"}[isFlood]),
			load: loadAt(1.5 * peak), entries: []entry{{name: "nettb", measure: measure}}, targets: []target{within(3, 0, 1, 2)},
			show: func(s sample) string {
				return fmt.Sprintf("%.1f%% of the burst at %.1f%% of the peak, then %.1f%% of the plan", 100*s[0], 100*s[1], 100*s[2])
			},
		})
	}
	return rows
}

// neighbour is so many like subscribers of a site. Its rates, and what each is due, are parts of the site's.
type neighbour struct {
	count              int
	traffic            traffic
	rate, minimum, due float64
}

func siteRows() []row {
	sure, modest := neighbour{1, flows(1), 2, 0.4, 0.6}, neighbour{1, flows(1), 2, 0, 0.2}
	rows := []row{
		siteRow("1 TCP with a minimum of 40%, 16 TCP and 1 TCP", true, sure, neighbour{1, flows(16), 2, 0, 0.2}, modest),
		siteRow("1 TCP with a minimum of 40%, a flood and 1 TCP", true, sure, neighbour{1, udpFlood, 2, 0, 0.2}, modest),
		siteRow("1 TCP with a minimum of 40%, 16 TCP and 1 TCP", false, sure, neighbour{1, flows(16), 2, 0, 0.2}, modest),
		siteRow("1 TCP on a plan of 20% that is all minimum, 16 TCP and 1 TCP", true,
			neighbour{1, flows(1), 0.2, 0.2, 0.2}, neighbour{1, flows(16), 2, 0.05, 0.4}, neighbour{1, flows(1), 2, 0.05, 0.4}),
		siteRow("1 TCP alone", true, neighbour{1, flows(1), 2, 0.1, 1}),
	}
	return append(rows, siteRow("1 TCP with a minimum of 25%, 16 TCP and 23 of 1 TCP", true,
		neighbour{1, flows(1), 2, 0.25, 0.28}, neighbour{1, flows(16), 2, 0, 0.03}, neighbour{23, flows(1), 2, 0, 0.03}))
}

// siteRow measures the mean part of each kind of neighbour, and then the total.
func siteRow(name string, forwarded bool, neighbours ...neighbour) row {
	rate := sharedRate()
	measure := func(t *trial) (parts sample) {
		n, end := t.network(forwarded)
		var rows []string
		addresses, meters := make([][]netip.Addr, len(neighbours)), make([]*lab.Meter, len(neighbours))
		for i, kind := range neighbours {
			for range kind.count {
				address := moreAddress(n, byte(3+len(rows)))
				addresses[i] = append(addresses[i], address)
				rows = append(rows, fmt.Sprintf("%s,%[1]s,%s,,%s,,tower", address, bits(kind.rate*rate), bits(kind.minimum*rate)))
			}
		}
		nettb("--subscribers", t.subscriberFile(manySubscribers(), usualPlan, rows...), "--rule", "tower", "--site", "tower", "--rate", bits(rate)).install(t, end)
		t.ready()
		for i, kind := range neighbours {
			meters[i] = lab.NewMeter()
			for _, address := range addresses[i] {
				if kind.traffic != udpFlood {
					t.startTCP(n.Sender, n.Receiver, lab.TCP{Destination: address, Meter: meters[i]}, kind.traffic.flows)
					continue
				}
				sink := must(n.Receiver.Listen(address, 0))
				t.cleanup(sink.Close)
				t.sendUDP(n.Sender, lab.UDP{Size: 1442, Rate: 2 * rate}, sink.Addr)
				meters[i] = sink.Meter
			}
		}
		t.sleep(settling)
		total := 0.0
		for i, part := range t.watchNow(n.Receiver, shortened(shareWindow, time.Second)).shares(meters, rate) {
			parts, total = append(parts, part/float64(neighbours[i].count)), total+part
		}
		return append(parts, total)
	}
	var due sample
	for _, kind := range neighbours {
		due = append(due, kind.due)
	}
	return row{
		name: fmt.Sprintf("a full site: %s, %s, %s", name, pathName(forwarded), rateName(rate)),
		load: max(loadAt(rate), 1.0/8), entries: []entry{{name: "nettb", measure: measure}},
		show:    func(s sample) string { return listParts("%.1f", s[:len(due)]) + ", total " + showShare(s[len(due):]) },
		targets: []target{partsWithin3Points(due)},
	}
}
