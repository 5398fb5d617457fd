package lab_test

import (
	"context"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

func attrs(t *testing.T, end *lab.End) *netlink.LinkAttrs {
	t.Helper()
	link, err := end.Netlink.LinkByIndex(end.Index)
	require.NoError(t, err)
	return link.Attrs()
}

func awaitCount(t *testing.T, sink *lab.Sink, count int) {
	t.Helper()
	require.Eventually(t, func() bool { return sink.Count() == count }, time.Minute, 5*time.Millisecond)
}

func TestCommandsRunInsideAndTheCallerStaysOutside(t *testing.T) {
	home, err := os.Readlink("/proc/thread-self/ns/net")
	require.NoError(t, err)
	ns := labtest.Namespace(t)
	output, err := ns.Output(exec.Command("readlink", "/proc/self/ns/net", ns.Path()))
	require.NoError(t, err)
	names := strings.Fields(string(output))
	assert.Equal(t, names[0], names[1])
	assert.NotEqual(t, home, names[0])
	after, err := os.Readlink("/proc/thread-self/ns/net")
	require.NoError(t, err)
	assert.Equal(t, home, after)
}

func TestSilentLinksCarryExactlyWhatIsSent(t *testing.T) {
	n := labtest.Routed(t, labtest.Silent, labtest.Queues(4))
	for _, ipv6 := range []bool{false, true} {
		for _, udp := range []lab.UDP{{}, {Flows: 3, ECN: true, Mark: 7}, {OnePacketFlows: true}} {
			sink, err := n.Receiver.Listen(n.Receiver.Addr(ipv6), 0)
			require.NoError(t, err)
			defer sink.Close()
			udp.Size, udp.Count = 200, 100
			sent, err := udp.Send(t.Context(), n.Sender, sink.Addr)
			require.NoError(t, err)
			require.Equal(t, 100, sent)
			awaitCount(t, sink, sent)
			assert.EqualValues(t, 100*200, sink.Total())
			assert.WithinDuration(t, time.Now(), sink.Arrivals()[0].At, time.Minute)
		}
	}
	for _, end := range []*lab.End{n.Sender, n.RouterOut} {
		assert.EqualValues(t, 6*100*200, attrs(t, end).Statistics.TxBytes)
		assert.Zero(t, attrs(t, end).Statistics.RxPackets)
		assert.Equal(t, 4, attrs(t, end).NumTxQueues)
	}
}

func TestPacedUDPNeverRunsAhead(t *testing.T) {
	n := labtest.Pair(t)
	start := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	sent, err := lab.UDP{Size: 1000, Rate: 8e6}.Send(ctx, n.Sender, labtest.Sink(t, n.Receiver).Addr)
	require.NoError(t, err)
	assert.LessOrEqual(t, sent, int(time.Since(start).Milliseconds())+1)
}

func TestDroppedFramesCountAsOffered(t *testing.T) {
	n := labtest.Pair(t, labtest.Silent)
	root := netlink.QdiscAttrs{LinkIndex: n.Sender.Index, Parent: netlink.HANDLE_ROOT}
	// This bucket is too small for the large frames, so it drops every one of them.
	require.NoError(t, n.Sender.Netlink.QdiscAdd(&netlink.Tbf{
		QdiscAttrs: root, Rate: 1e6, Limit: 1e6, Buffer: netlink.Xmittime(1e6, 500),
	}))
	sink := labtest.Sink(t, n.Receiver)
	frames := lab.Frames{Count: 100, Frame: func(i int) []byte {
		return n.Sender.UDPFrame(netip.AddrPortFrom(n.Sender.IPv4, 1), sink.Addr, make([]byte, 20+i%2*1000))
	}}
	sent, err := frames.Send(t.Context(), n.Sender)
	require.NoError(t, err)
	assert.Equal(t, 100, sent)
	awaitCount(t, sink, 50)

	frames.BypassQdisc = true
	_, err = frames.Send(t.Context(), n.Sender)
	require.NoError(t, err)
	awaitCount(t, sink, 150)
}

func TestTCPIsMeteredInWireBytes(t *testing.T) {
	n := labtest.Routed(t)
	for mss, tcp := range map[int64]lab.TCP{1448: {}, 1428: {IPv6: true, Congestion: "bbr"}} {
		tcp.Bytes = 1000 * mss
		flow, err := tcp.Start(t.Context(), n.Sender, n.Receiver)
		require.NoError(t, err)
		require.NoError(t, flow.Wait())
		assert.InEpsilon(t, 1000*1514, flow.Total(), 0.001)
	}
}

func TestTCPEndsWithItsContext(t *testing.T) {
	n := labtest.Pair(t)
	ctx, cancel := context.WithCancel(t.Context())
	flow, err := lab.TCP{}.Start(ctx, n.Sender, n.Receiver)
	cancel()
	require.NoError(t, err)
	assert.NoError(t, flow.Wait())
}

func TestPing(t *testing.T) {
	n := labtest.Routed(t)
	for _, to := range []netip.Addr{n.Receiver.IPv4, n.Receiver.IPv6} {
		pings, err := n.Sender.Ping(t.Context(), to, 5, time.Millisecond)
		require.NoError(t, err)
		assert.Len(t, pings.Times, 5)
		assert.Positive(t, pings.Median())
	}
}

func TestMeterSlots(t *testing.T) {
	meter := lab.NewMeter()
	start := time.Now()
	meter.Add(start.Add(50*time.Millisecond), 1000)
	meter.Add(start.Add(250*time.Millisecond), 500)
	assert.Equal(t, []float64{80_000, 0, 40_000}, meter.Rates(start, start.Add(350*time.Millisecond), 100*time.Millisecond))
}
