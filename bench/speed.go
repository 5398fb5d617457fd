package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/internal/lab"
)

var speedSuite = suite{
	name: "speed",
	method: "Two senders, each pinned to a CPU, send 60-byte frames flat out with `sendmmsg` on packet sockets, under limits set above the load. " +
		"The receiver counts and drops them at once, so the limiter's share of the cost is as large as it can be; one row uses UDP sockets at both ends instead. " +
		"Each figure is the median of 7 rounds in which the contenders take turns, and each ratio the median of the rounds' ratios.",
	rows: func() []row {
		bare := htb(aboveLoad)
		if hasFQ() {
			bare = tc("fq", "qdisc add dev DEV root fq")
		}
		bare.peer = false
		contenders := []limiter{policeAboveLoad, unlimited, tbf(aboveLoad), htb(aboveLoad), nftMeter(10 * gbit)}
		large := nettb("--mode", "police", "--rate", bits(aboveLoad), "--flow-rate", bits(aboveLoad), "--max-flows", "131072")
		rows := []row{{
			name: "`police`, shared and per-flow buckets, 1,000 flows", entries: against(packetRate(1000), append(contenders, baselineLimiter)...),
			targets: []target{atLeast(0.92, "unlimited"), atLeast(1.45, "tbf"), atLeast(1.45, "htb"), atLeast(1, "nftables meter")},
		}, {
			name: "`police`, the same through 1,000 UDP sockets", entries: against(socketPacketRate, contenders...),
		}, {
			name:    "`police`, 100,000 flows",
			entries: append(against(packetRate(100_000), large), against(packetRate(1000), large.named("1,000 flows"))...),
			targets: []target{atLeast(0.85, "1,000 flows")},
		}, {
			name:    "`shape`, 1,000 flows",
			entries: against(packetRate(1000), nettb("--mode", "shape", "--rate", bits(aboveLoad)), bare),
			targets: []target{atLeast(0.9, bare.name)},
		}, {
			name:    "time per packet, by `BPF_PROG_TEST_RUN`",
			entries: []entry{{name: "nettb", measure: attachedTime}, {name: "clock and lookup", measure: baselineTime}},
			show:    func(s sample) string { return fmt.Sprintf("%.0f ns", s[0]) },
			targets: []target{atMost(1.5, "clock and lookup")},
		}}
		for i := range rows {
			rows[i].rounds, rows[i].summary = 7, ratios
			if rows[i].show == nil {
				rows[i].show = showPacketRate
			}
		}
		return rows
	},
}

// aboveLoad is a rate that no sender here reaches.
const aboveLoad = 100 * gbit

var policeAboveLoad = nettb("--mode", "police", "--rate", bits(aboveLoad), "--flow-rate", bits(aboveLoad))

// packetRate measures how many small packets a second two senders get through a limiter.
func packetRate(flows int) func(*trial, limiter) sample {
	return func(t *trial, l limiter) sample {
		n := t.limited(l, false)
		t.flood(n, smallFrame, 2, flows)
		return t.steadyPacketRate(n)
	}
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
	return t.steadyPacketRate(n)
}

func (t *trial) steadyPacketRate(n *lab.Network) sample {
	t.sleep(200 * time.Millisecond)
	return sample{t.watchNow(n.Receiver, 400*time.Millisecond).packetRate()}
}

func attachedTime(t *trial) sample {
	n := t.limited(policeAboveLoad, false)
	ids := attachedPrograms(n.Sender.Namespace, n.Sender.Index, ebpf.AttachTCXEgress)
	if len(ids) != 1 {
		check(fmt.Errorf("tcx lists %d programs, not 1", len(ids)))
	}
	program := must(ebpf.NewProgramFromID(ids[0]))
	defer program.Close()
	_, nanoseconds := timeProgram(n, program)
	if s := t.stats(n.Sender); s.Passed.Packets < testRuns || s.Dropped.Packets > 0 {
		check(errors.New("the program did not pass and count every test packet"))
	}
	return sample{nanoseconds}
}

const testRuns = 2_000_000

// timeProgram runs a program on one small frame over and over, and returns its verdict and mean time.
func timeProgram(n *lab.Network, program *ebpf.Program) (verdict uint32, nanoseconds float64) {
	var each time.Duration
	check(n.Sender.Do(func() (err error) {
		verdict, each, err = program.Benchmark(frames(n, smallFrame, 0, 1)(0), testRuns, nil)
		return err
	}))
	return verdict, float64(each)
}
