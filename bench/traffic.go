package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
)

// Offsets in an IPv4 UDP frame.
const (
	addressesAt = 26
	portsAt     = 34
	checksumAt  = 40
	payloadAt   = 42
)

// smallFrame is the least that Ethernet carries.
const smallFrame = 60

// endless stands for a number of flows so large that each packet starts a new one.
const endless = 1 << 30

// frames makes UDP frames that cycle through some flows, told apart by their
// ports. Each sender number has flows of its own. Only a few frames exist, so
// the sender's cost is the same for any number of flows. They carry a foreign
// Ethernet address: the receiver counts them and drops them before any routing.
func frames(n *lab.Network, size, sender, flows int) func(int) []byte {
	template := n.Sender.UDPFrame(netip.AddrPortFrom(n.Sender.IPv4, 0), netip.AddrPortFrom(n.Receiver.IPv4, 0), make([]byte, size-payloadAt))
	template[1]++
	clear(template[checksumAt:payloadAt])
	const ring = 128 // more than one batch of the sender
	memory := slices.Repeat(template, ring)
	return func(i int) []byte {
		frame := memory[i%ring*size:][:size]
		binary.BigEndian.PutUint32(frame[portsAt:], uint32(0x1000_1000+sender*endless+i%flows))
		return frame
	}
}

// send sends frames in the background.
func (t *trial) send(from *lab.End, f lab.Frames) {
	t.background.Go(func() error {
		_, err := f.Send(t.ctx, from)
		return err
	})
}

// sendUDP sends datagrams in the background.
func (t *trial) sendUDP(from *lab.End, udp lab.UDP, to netip.AddrPort) {
	t.background.Go(func() error {
		_, err := udp.Send(t.ctx, from, to)
		return err
	})
}

// pinned runs a sender on one CPU.
func pinned(ctx context.Context, cpu int, send func(context.Context) (int, error)) func() error {
	return func() error {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var all, one unix.CPUSet
		if err := unix.SchedGetaffinity(0, &all); err != nil {
			return err
		}
		one.Set(cpu % runtime.NumCPU())
		if err := unix.SchedSetaffinity(0, &one); err != nil {
			return err
		}
		_, err := send(ctx)
		return errors.Join(err, unix.SchedSetaffinity(0, &all))
	}
}

// flood sends flat out in the background, each sender on its own CPU with its share of the flows.
func (t *trial) flood(n *lab.Network, size, senders, flows int) {
	for sender := range senders {
		f := lab.Frames{Frame: frames(n, size, sender, flows/senders)}
		t.background.Go(pinned(t.ctx, sender, func(ctx context.Context) (int, error) { return f.Send(ctx, n.Sender) }))
	}
}

// startTCP starts bulk flows that run until the measurement ends.
func (t *trial) startTCP(from, to *lab.End, tcp lab.TCP, count int) (meters []*lab.Meter) {
	for _, flow := range must(tcp.StartMany(t.ctx, from, to, count)) {
		t.background.Go(flow.Wait)
		meters = append(meters, flow.Meter)
	}
	return meters
}

func (t *trial) sink(end *lab.End, port uint16) *lab.Sink {
	sink := must(end.Listen(end.IPv4, port))
	t.cleanup(sink.Close)
	return sink
}

// pingBeside is the median round trip on the idle path and then beside bulk TCP, in milliseconds.
func (t *trial) pingBeside(from, to *lab.End, congestion string, flows int) sample {
	ping := func(count int) float64 {
		return milliseconds(must(from.Ping(t.ctx, to.IPv4, count, 23*time.Millisecond)).Median())
	}
	idle := ping(15)
	t.startTCP(from, to, lab.TCP{Congestion: congestion}, flows)
	t.sleep(time.Second)
	loaded := ping(shortened(81, 21))
	return sample{loaded - idle, loaded}
}

func showPing(s sample) string { return fmt.Sprintf("%.2f ms (%+.2f)", s[1], s[0]) }

var quickPing = target{"at most 1 ms above idle", func(r results) bool { return r.own()[0] <= 1 }}
