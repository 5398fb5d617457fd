package main

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/lab"
)

var policeSuite = suite{
	name: "police",
	method: "`--mode police` with the default burst, on a veth pair. Rates are wire bytes at the receiver after the first second, " +
		"as a share of the limit; floods are raw frames sent flat out. tbf and htb have a 5 ms burst and queue what nettb drops.",
	rows: func() (rows []row) {
		for _, rate := range []float64{mbit, 100 * mbit, gbit} {
			rows = append(rows, floodRow(rate, 1), floodRow(rate, 2))
		}
		rows = append(rows, udpFlowsRow())
		for _, rate := range []float64{10 * mbit, 100 * mbit, gbit} {
			rows = append(rows, policedTCPRow(rate, "cubic"), policedTCPRow(rate, "bbr"))
		}
		return append(rows, countersRow())
	},
}

func floodRow(rate float64, senders int) row {
	size := 1514
	if rate < 100*mbit {
		size = smallFrame
	}
	return row{
		name: fmt.Sprintf("UDP flood, %s, %d sending", rateName(rate), senders),
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, false)
			t.flood(n, size, senders, senders)
			return sample{t.watch(n.Receiver, 1500*time.Millisecond).rate() / rate}
		}, police(rate), tbf(rate), htb(rate)),
		show:    func(s sample) string { return fmt.Sprintf("%.2f%%", 100*s[0]) },
		targets: []target{within(1, 0)},
	}
}

func udpFlowsRow() row {
	const flows, rate = 8, 5 * mbit
	return row{
		name: "8 UDP flows at 3 times a `--flow-rate` of " + rateName(rate), load: 0.25,
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, false)
			sink := t.sink(n.Receiver, 0)
			t.ready()
			t.sendUDP(n.Sender, lab.UDP{Flows: flows, Rate: 3 * flows * rate}, sink.Addr)
			w := t.watch(n.Receiver, 4*time.Second)
			t.sleep(100 * time.Millisecond)
			shares := map[netip.AddrPort]float64{}
			for _, a := range sink.Arrivals() {
				if a.At.After(w.from) && a.At.Before(w.to) {
					shares[a.Source] += 8 * float64(a.Size) / w.seconds() / rate
				}
			}
			if len(shares) != flows {
				check(fmt.Errorf("%d of %d flows arrived", len(shares), flows))
			}
			return extremes(slices.Collect(maps.Values(shares)))
		}, nettb("--mode", "police", "--flow-rate", bits(rate)), nftMeter(rate)),
		show: showRange, targets: []target{within(2, 0, 1)},
	}
}

func policedTCPRow(rate float64, congestion string) row {
	return row{
		name: fmt.Sprintf("1 TCP flow, %s, %s, 10 s", congestion, rateName(rate)), load: loadAt(rate),
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, false)
			t.ready()
			t.startTCP(n.Sender, n.Receiver, lab.TCP{Congestion: congestion}, 1)
			return sample{t.watch(n.Receiver, 10*time.Second).tcpRate() / rate}
		}, police(rate), tbf(rate), htb(rate)),
		show:    showShare,
		targets: []target{{"90 to 105%", func(r results) bool { return r.own()[0] >= 0.9 && r.own()[0] <= 1.05 }}},
	}
}

// verdicts is the part of nettb's JSON that says what became of packets.
type verdicts struct {
	Passed, Dropped struct{ Packets, Bytes float64 }
}

func (t *trial) stats(end *lab.End) verdicts {
	stats := decode[struct{ Targets []verdicts }](t.nettb(end.Namespace, "stats", end.Name, "--json"))
	if len(stats.Targets) != 1 {
		check(fmt.Errorf("nettb stats lists %d targets, not 1", len(stats.Targets)))
	}
	return stats.Targets[0]
}

func countersRow() row {
	const senders, each, size = 2, 500_000, 200
	return row{
		name: "counters, 2 senders, 1,000 flows",
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, false)
			var sending errgroup.Group
			for sender := range senders {
				f := lab.Frames{Frame: frames(n, size, sender, 500), Count: each}
				sending.Go(pinned(t.ctx, sender, func(ctx context.Context) (int, error) { return f.Send(ctx, n.Sender) }))
			}
			check(sending.Wait())
			s := t.stats(n.Sender)
			return sample{s.Passed.Packets, s.Dropped.Packets, read(n.Receiver).packets, s.Passed.Bytes + s.Dropped.Bytes}
		}, nettb("--mode", "police", "--rate", "100mbit", "--flow-rate", "1mbit")),
		show: func(s sample) string {
			return fmt.Sprintf("%.0f passed + %.0f dropped of %d sent; %.0f arrived", s[0], s[1], senders*each, s[2])
		},
		targets: []target{{"exact, in packets and bytes", func(r results) bool {
			s := r.own()
			return s[0]+s[1] == senders*each && s[0] == s[2] && s[3] == senders*each*size
		}}},
	}
}
