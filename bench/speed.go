package main

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

var speedSuite = suite{
	name: "speed",
	method: "All limits are set above the load. The time per packet is that of the attached program under `BPF_PROG_TEST_RUN`, for one established flow. " +
		"For a packet rate, two senders, each pinned to a CPU, send 60-byte frames flat out with `sendmmsg` on packet sockets, and the receiver counts and drops them at once, " +
		"so the limiter's share of the cost is as large as it can be; one row uses UDP sockets at both ends instead. " +
		"Each figure is the median of rounds in which the contenders take turns, of 15 ms for a packet rate, and each ratio the median of the rounds' ratios. " +
		"A steady guest counts instructions instead, on a forwarded link of 100 Mbit/s that is full.",
	rows: func() []row {
		if steady {
			return instructionRows()
		}
		return slices.Concat(packetTimeRows(), packetRateRows(), []row{addTimeRow(), manyInterfacesRow()})
	},
}

var steady = os.Getenv("NETTB_TEST_STEADY") == "1"

// aboveLoad is a rate that no sender here reaches.
const aboveLoad = 100 * gbit

// An interface has the defaultTable, and manyFlowsTable has room for 100,000 flows.
const defaultTable, manyFlowsTable = 16384, 131072

var (
	policeAboveLoad = nettb("--mode", "police", "--rate", bits(aboveLoad), "--flow-rate", bits(aboveLoad))
	shapeAboveLoad  = nettb("--mode", "shape", "--rate", bits(aboveLoad))
)

func packetRateRows() []row {
	bare := htb(aboveLoad)
	if hasFQ() {
		bare = tc("fq", "qdisc add dev DEV root fq")
	}
	bare.peer = false
	looksUp := onlyLooksUpFlows(defaultTable)
	shapers := []limiter{shapeAboveLoad, bare, behind(onlyReturns, bare), behind(looksUp, bare)}
	if !hasFQ() {
		shapers = append(shapers, behind(looksUp, borrowingHTB(aboveLoad)))
	}
	contenders := []limiter{policeAboveLoad, unlimited, onlyReturns, tbf(aboveLoad), htb(aboveLoad), nftMeter(10 * gbit)}
	large := nettb("--mode", "police", "--rate", bits(aboveLoad), "--flow-rate", bits(aboveLoad), "--max-flows", strconv.Itoa(manyFlowsTable))
	manyAgainstFew := func(l limiter) []entry {
		l.peer = false
		return append(against(packetRate(100_000), l), against(packetRate(1000), l.named("1,000 flows"))...)
	}
	rows := []row{{
		name: "packet rate, `police`, 1,000 flows", rounds: 7, entries: against(packetRate(1000), append(contenders, looksUp)...),
		targets: []target{
			atLeast(0.95, unlimited.name), atLeast(0.97, onlyReturns.name), atLeast(1.2, "tbf"), atLeast(1.45, "htb"), atLeast(1, "nftables meter"),
		},
	}, {
		name: "packet rate, `police`, 100,000 flows", rounds: 7, entries: manyAgainstFew(large),
		targets: []target{atLeast(0.9, "1,000 flows")},
	}, {
		name: "packet rate, 100,000 flows, only a lookup and a count, in entries of nettb's size", rounds: 7, entries: manyAgainstFew(onlyLooksUpFlows(manyFlowsTable)),
	}, {
		name: "packet rate, 100,000 flows, only a lookup and a count, in entries of 8 bytes", rounds: 7, entries: manyAgainstFew(onlyLooksUp),
	}, {
		name: "packet rate, `shape`, 1,000 flows", rounds: 7, entries: against(packetRate(1000), shapers...),
		targets: []target{atLeast(0.93, bare.name)},
	}}
	for i := range rows {
		rows[i] = takingTurns(rows[i])
	}
	rows = append(rows, row{name: "packet rate, `police`, through 1,000 UDP sockets", rounds: 3, entries: against(socketPacketRate, contenders...),
		targets: []target{atLeast(0.95, unlimited.name), atLeast(1.45, "htb")}})
	for i := range rows {
		rows[i].show, rows[i].summary = showPacketRate, ratios
	}
	return rows
}

func socketPacketRate(t *trial, l limiter) sample {
	n := t.limited(l, false)
	for sender := range 2 {
		// Nothing reads this socket, so the kernel drops what arrives once it is full.
		to := netip.AddrPortFrom(n.Receiver.IPv4, uint16(5000+sender))
		check(n.Receiver.Do(func() error {
			conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(to))
			t.cleanup(func() { _ = conn.Close() })
			return err
		}))
		udp := lab.UDP{Size: smallFrame, Flows: 500}
		t.background.Go(pinned(t.ctx, sender, func(ctx context.Context) (int, error) { return udp.Send(ctx, n.Sender, to) }))
	}
	t.sleep(200 * time.Millisecond)
	return sample{t.watchNow(n.Receiver, 400*time.Millisecond).packetRate()}
}
