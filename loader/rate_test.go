package loader_test

import (
	"fmt"
	"net/netip"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

var modes = []string{"police", "shape", "leaky"}

// inEachMode runs a test on the egress of a silent pair's sender.
func inEachMode(t *testing.T, modes []string, test func(t *testing.T, n *lab.Network, eth0 subject, mode string)) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			n := labtest.Pair(t, labtest.Silent)
			test(t, n, egressOf(t, n.Sender), " mode="+mode)
		})
	}
}

func TestUDPOfBothFamiliesSharesTheRate(t *testing.T) {
	inEachMode(t, modes, func(t *testing.T, n *lab.Network, eth0 subject, mode string) {
		bucket := eth0.set("rate=1mbit" + mode).Resolved.Shared
		four, six := listen(t, n.Receiver, n.Receiver.IPv4), listen(t, n.Receiver, n.Receiver.IPv6)

		start := time.Now()
		stopFour, stopSix := stream(t, lab.UDP{Rate: 2e6}, n.Sender, four), stream(t, lab.UDP{Rate: 2e6}, n.Sender, six)
		awaitFloor(t, bucket, four, six)
		await(t, "both families get through", func() bool { return four.Count()*six.Count() > 0 })
		offered := stopFour() + stopSix()
		stats := eth0.drain(four, six)

		assert.LessOrEqual(t, four.Total()+six.Total(), allowance(bucket, start)+2*frameBytes)
		assert.Equal(t, maps.Count{Packets: offered, Bytes: offered * frameBytes}, stats.Passed.Plus(stats.Dropped))
		assert.EqualValues(t, four.Total()+six.Total(), stats.Passed.Bytes)
		assert.Equal(t, bucket.Waits(), stats.Delayed.Packets > 0)
	})
}

func transfer(t *testing.T, tcp lab.TCP, from, to *lab.End) *lab.TCPFlow {
	t.Helper()
	flow, err := tcp.Start(t.Context(), from, to)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, flow.Wait()) })
	await(t, "the transfer completes", func() bool { return flow.Total() >= tcp.Bytes })
	return flow
}

func TestTCPKeepsToTheRate(t *testing.T) {
	inEachMode(t, modes, func(t *testing.T, n *lab.Network, eth0 subject, mode string) {
		bucket := eth0.set("rate=4mbit" + mode).Resolved.Shared
		start := time.Now()
		var arrived int64
		for _, ipv6 := range []bool{false, true} {
			arrived += assertTCPKeepsTo(t, bucket, lab.TCP{IPv6: ipv6}, n.Sender, n.Receiver)
		}
		assert.LessOrEqual(t, arrived, allowance(bucket, start)+2*largestPacket)
		assert.GreaterOrEqual(t, int64(eth0.stats().Passed.Bytes), arrived*999/1000, "each segment counts with its headers")
	})
}

func TestBurstBelowThePacketSize(t *testing.T) {
	inEachMode(t, []string{"police", "shape"}, func(t *testing.T, n *lab.Network, eth0 subject, mode string) {
		change := eth0.set("rate=4mbit burst=5kb" + mode)
		if change.Resolved.Shared.Waits() {
			assertTCPKeepsTo(t, change.Resolved.Shared, lab.TCP{}, n.Sender, n.Receiver)
			return
		}
		// Behind such a policer TCP stays far below the rate, so there is a warning and no floor.
		assert.Contains(t, fmt.Sprint(change.Warnings), "burst")
		transfer(t, lab.TCP{Bytes: 100_000}, n.Sender, n.Receiver)
	})
}

// pinToCPU keeps the calling goroutine on one CPU, until unpin.
func pinToCPU(t *testing.T, nth int) (unpin func()) {
	runtime.LockOSThread()
	var allowed, one unix.CPUSet
	assert.NoError(t, unix.SchedGetaffinity(0, &allowed))
	nth %= allowed.Count()
	for cpu := 0; nth >= 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Zero()
			one.Set(cpu)
			nth--
		}
	}
	assert.NoError(t, unix.SchedSetaffinity(0, &one))
	return func() {
		assert.NoError(t, unix.SchedSetaffinity(0, &allowed))
		runtime.UnlockOSThread()
	}
}

func TestTwoCPUsAreCountedAndLimitedExactly(t *testing.T) {
	inEachMode(t, []string{"police", "shape"}, func(t *testing.T, n *lab.Network, eth0 subject, mode string) {
		each := 30_000
		if labtest.Emulated() {
			each = 2000
		}
		bucket, sink := eth0.set("rate=2mbit"+mode).Resolved.Shared, labtest.Sink(t, n.Receiver)
		frame := n.Sender.UDPFrame(netip.AddrPortFrom(n.Sender.IPv4, 9), sink.Addr, make([]byte, frameBytes-42))

		start := time.Now()
		var senders sync.WaitGroup
		for cpu := range 2 {
			senders.Go(func() {
				defer pinToCPU(t, cpu)()
				_, err := lab.Frames{Frame: func(int) []byte { return frame }, Count: each}.Send(t.Context(), n.Sender)
				assert.NoError(t, err)
			})
		}
		senders.Wait()
		stats := eth0.drain(sink)

		assert.EqualValues(t, 2*each, stats.Passed.Packets+stats.Dropped.Packets)
		assert.EqualValues(t, sink.Count(), stats.Passed.Packets)
		assert.LessOrEqual(t, sink.Total(), allowance(bucket, start)+2*frameBytes)
		flows, err := eth0.Flows(eth0.status())
		require.NoError(t, err)
		require.Len(t, flows, 1)
		assert.Equal(t, stats.Counters, flows[0].Counters)
		assertReaches(t, bucket, n.Sender, sink)
	})
}

func TestEachFlowKeepsToTheFlowRate(t *testing.T) {
	inEachMode(t, []string{"police", "auto"}, func(t *testing.T, n *lab.Network, eth0 subject, mode string) {
		const flows = 4
		bucket, sink := eth0.set("flow-rate=400kbit"+mode).Resolved.Flow, labtest.Sink(t, n.Receiver)
		assert.Equal(t, eth0.status().Limit.Mode == policy.Auto && labtest.HasFQ(t), bucket.Waits())

		start := time.Now()
		stop := stream(t, lab.UDP{Rate: 4e6, Flows: flows}, n.Sender, sink)
		labtest.AwaitFloor(t, flows*float64(bucket.Rate.PerSecond), sink.Meter)
		await(t, "the bursts are spent", func() bool { return sink.Count() > 30*flows })
		stop()
		eth0.drain(sink)
		most := allowance(bucket, start) + frameBytes

		arrived := map[uint16]int64{}
		for _, arrival := range sink.Arrivals() {
			arrived[arrival.Source.Port()] += int64(arrival.Size)
		}
		table, err := eth0.Flows(eth0.status())
		require.NoError(t, err)
		require.Len(t, table, flows)
		for _, flow := range table {
			assert.LessOrEqual(t, arrived[flow.Sport], most)
			assert.EqualValues(t, arrived[flow.Sport], flow.Passed.Bytes)
			assert.Equal(t, maps.LevelFlow, flow.LimitedBy)
		}
	})
}

func TestObserveLetsAllThrough(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	eth0, sink := egressOf(t, n.Sender), labtest.Sink(t, n.Receiver)
	before := labtest.Snapshot(t, n.Sender, eth0.StateDir()).Qdiscs[0]
	assert.Contains(t, fmt.Sprint(eth0.set("rate=100kbit observe=true").Warnings), "nothing is limited")
	eth0.requireState(loader.Observing)

	send(t, lab.UDP{Count: 300}, n.Sender, sink)
	stats := eth0.drain(sink)
	assert.Equal(t, 300, sink.Count())
	assert.NotZero(t, stats.WouldDrop.Packets)
	assert.NotZero(t, stats.WouldDelay.Packets)
	assert.Zero(t, stats.Dropped.Plus(stats.Delayed))
	assert.Equal(t, before, labtest.Snapshot(t, n.Sender, eth0.StateDir()).Qdiscs[0])
}

func TestIngressCanBePoliced(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	eth0, sink := egressOf(t, n.Receiver).ingress(), labtest.Sink(t, n.Receiver)
	bucket := eth0.set("rate=1mbit mode=police").Resolved.Shared

	start := time.Now()
	send(t, lab.UDP{Count: 300}, n.Sender, sink)
	await(t, "all is counted", func() bool {
		stats := eth0.drain(sink)
		return stats.Passed.Plus(stats.Dropped) == maps.Count{Packets: 300, Bytes: 300 * frameBytes}
	})
	assertReaches(t, bucket, n.Sender, sink)
	assert.LessOrEqual(t, sink.Total(), allowance(bucket, start)+frameBytes)
}

func TestMarkAtIngressGetsAWarning(t *testing.T) {
	t.Parallel()
	eth0 := egressOf(t, labtest.Pair(t).Sender)
	assert.Empty(t, eth0.set("rule=a mark=1 rate=1mbit").Warnings)
	assert.Contains(t, fmt.Sprint(eth0.ingress().set("rule=a mark=1 rate=1mbit").Warnings), "have not met the firewall")
}
