package loader_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/queue"
)

// crowd starts TCP flows that last until the test ends, and returns their meter.
func crowd(t *testing.T, n *lab.Network, tcp lab.TCP, count int) *lab.Meter {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	tcp.Meter = lab.NewMeter()
	flows, err := tcp.StartMany(ctx, n.Sender, n.Receiver, count)
	t.Cleanup(func() {
		stop()
		for _, flow := range flows {
			assert.NoError(t, flow.Wait())
		}
	})
	require.NoError(t, err)
	return tcp.Meter
}

func secondAddress(t *testing.T, end *lab.End) netip.Addr {
	t.Helper()
	addr := netip.MustParseAddr("10.0.1.3")
	require.NoError(t, end.AddAddress(netip.PrefixFrom(addr, 24)))
	require.NoError(t, end.Peer.AddNeighbour(addr))
	return addr
}

func TestAKeyFrameArrivesWhole(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	out0, sink := egressOf(t, n.RouterOut), labtest.Sink(t, n.Receiver)
	out0.set("rate=4700kbit")
	send(t, lab.UDP{Count: 40, Size: 1242}, n.Sender, sink)
	assert.NotZero(t, out0.drain(sink).Delayed.Packets)
	assert.Equal(t, 40, sink.Count())
}

func TestACallAndQueriesOutliveACrowd(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	egressOf(t, n.RouterOut).set("rate=5mbit")
	labtest.AwaitFloor(t, 5e6, crowd(t, n, lab.TCP{}, 100))
	for _, udp := range []lab.UDP{{Count: 25, Size: 200, Rate: 80e3}, {Count: 25, Flows: 25, Size: 80, Rate: 32e3}} {
		sink := labtest.Sink(t, n.Receiver)
		send(t, udp, n.Sender, sink)
		await(t, "all have arrived", func() bool { return sink.Count() == udp.Count })
	}
}

func TestHostsAreEqualInASeventeenthRule(t *testing.T) {
	t.Parallel()
	n, settings := labtest.Pair(t, labtest.Silent), "rate=100mbit"
	for i := range 16 {
		settings += fmt.Sprintf(" rule=r%d dport=%d", i, 5000+i)
	}
	egressOf(t, n.Sender).set(settings + " rule=last dport=5016 rate=8mbit share-by=src")
	busy := crowd(t, n, lab.TCP{Port: 5016, Source: secondAddress(t, n.Sender)}, 12)
	labtest.AwaitFloorOfEach(t, 0.85*4e6, busy, crowd(t, n, lab.TCP{Port: 5016}, 1))
}

func TestTCPOutlivesAFloodOfNewFlows(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	egressOf(t, n.RouterOut).set("rate=2mbit")
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	flooded, to := make(chan error, 1), netip.AddrPortFrom(n.Receiver.IPv4, 9)
	defer func() { stop(); assert.NoError(t, <-flooded) }()
	go func() {
		_, err := lab.Frames{PerSecond: 3000, Frame: func(i int) []byte {
			return n.Sender.UDPFrame(netip.AddrPortFrom(n.Sender.IPv4, uint16(i)), to, make([]byte, 160))
		}}.Send(ctx, n.Sender)
		flooded <- err
	}()
	labtest.AwaitFloor(t, 1e6, crowd(t, n, lab.TCP{Source: secondAddress(t, n.Sender)}, 1))
}

// With its qdisc gone, all of the backlog that the program sees is an error of its estimate.
func TestASocketWithNothingInFlightGetsNoSignal(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	eth0 := egressOf(t, n.Sender)
	eth0.set("rate=1mbit share-by=dst")
	require.NoError(t, n.Sender.Netlink.QdiscDel(netlink.NewHtb(rootOf(n.Sender, queue.Handle))))

	var listener net.Listener
	var client net.Conn
	require.NoError(t, n.Receiver.Do(func() (err error) {
		listener, err = net.Listen("tcp", netip.AddrPortFrom(n.Receiver.IPv4, 0).String())
		return err
	}))
	defer listener.Close()
	require.NoError(t, n.Sender.Do(func() (err error) {
		client, err = net.Dial("tcp", listener.Addr().String())
		return err
	}))
	defer client.Close()
	server, err := listener.Accept()
	require.NoError(t, err)
	defer server.Close()
	pass := func(from, to net.Conn, bytes int64) {
		_, err := from.Write(make([]byte, bytes))
		require.NoError(t, err)
		_, err = io.CopyN(io.Discard, to, bytes)
		require.NoError(t, err)
	}
	for range 30 {
		pass(client, server, 2000)
		pass(server, client, 1)
		time.Sleep(8 * time.Millisecond)
	}
	stats := eth0.stats()
	assert.NotZero(t, stats.Delayed.Packets)
	assert.Zero(t, stats.Dropped.Packets)
}
