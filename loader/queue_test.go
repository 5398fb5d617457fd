package loader_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

func rootOf(end *lab.End, handle uint32) netlink.QdiscAttrs {
	return netlink.QdiscAttrs{LinkIndex: end.Index, Parent: netlink.HANDLE_ROOT, Handle: handle}
}

// burst offers frames of one flow at once: unlike a UDP socket, it is not slowed by the queue.
func burst(t *testing.T, count int, from *lab.End, to *lab.Sink) {
	t.Helper()
	frame := from.UDPFrame(netip.AddrPortFrom(from.IPv4, 9), to.Addr, make([]byte, frameBytes-42))
	_, err := lab.Frames{Frame: func(int) []byte { return frame }, Count: count}.Send(t.Context(), from)
	require.NoError(t, err)
}

func TestAPingSkipsTheQueue(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	eth0, sink := egressOf(t, n.Sender), labtest.Sink(t, n.Receiver)
	eth0.set("rate=400kbit queue=30s")
	burst(t, 1000, n.Sender, sink)

	pings, err := n.Sender.Ping(t.Context(), n.Receiver.IPv4, 9, 30*time.Millisecond)
	require.NoError(t, err)
	queue := eth0.stats().QueueDelay
	assert.Len(t, pings.Times, pings.Sent)
	assert.Greater(t, queue, 5*time.Second)
	assert.Less(t, pings.Median(), queue/50)
}

func TestAFlowsPacketsStayInOrder(t *testing.T) {
	inEachMode(t, []string{"shape", "leaky"}, func(t *testing.T, n *lab.Network, eth0 subject, mode string) {
		receiveLikeANIC(t, n)
		bucket := eth0.set("rate=1mbit" + mode).Resolved.Shared
		sink := labtest.Sink(t, n.Receiver)
		// Small packets may skip the queue, and of those flows one is mostly idle.
		var stops []func() uint64
		for _, udp := range []lab.UDP{{Rate: 2e6, Flows: 3}, {Rate: 3e5, Size: 100}, {Rate: 2e4, Size: 100}} {
			stops = append(stops, stream(t, udp, n.Sender, sink))
		}
		awaitFloor(t, bucket, sink)
		await(t, "enough has arrived", func() bool { return sink.Total() > 150_000 })
		for _, stop := range stops {
			stop()
		}
		assert.NotZero(t, eth0.stats().Delayed.Packets)
		assert.Zero(t, sink.Reordered())
	})
}

func TestFourQueuesStayFour(t *testing.T) {
	t.Parallel()
	labtest.NeedFQ(t)
	n := labtest.Pair(t, labtest.Silent, labtest.Queues(4))
	eth0, sink := egressOf(t, n.Sender), labtest.Sink(t, n.Receiver)
	eth0.set("rate=2mbit mode=leaky") // which needs no tree
	bucket := eth0.set("rate=1mbit mode=leaky").Resolved.Shared
	var kinds []string
	for _, qdisc := range labtest.Snapshot(t, n.Sender, eth0.StateDir()).Qdiscs {
		if kind := strings.Fields(qdisc)[0]; kind != "clsact" {
			kinds = append(kinds, kind)
		}
	}
	assert.Equal(t, []string{"mq", "fq", "fq", "fq", "fq"}, kinds)
	eth0.requireState(loader.Enforced)

	start := time.Now()
	send(t, lab.UDP{Count: 100, Flows: 16}, n.Sender, sink)
	assert.Zero(t, eth0.drain(sink).DroppedLater)
	assertReaches(t, bucket, n.Sender, sink)
	assert.LessOrEqual(t, sink.Total(), allowance(bucket, start)+frameBytes)
}

func TestAnAdministratorsFQIsUsedAndKept(t *testing.T) {
	t.Parallel()
	labtest.NeedFQ(t)
	n := labtest.Pair(t, labtest.Silent)
	eth0, sink := egressOf(t, n.Sender), labtest.Sink(t, n.Receiver)
	fq := netlink.NewFq(rootOf(n.Sender, netlink.MakeHandle(1, 0)))
	fq.FlowPacketLimit = 10
	require.NoError(t, n.Sender.Netlink.QdiscAdd(fq))
	before := labtest.Snapshot(t, n.Sender, eth0.StateDir())

	assert.Equal(t, policy.FQ, eth0.set("rate=200kbit queue=5s mode=shape").Resolved.Qdisc)
	burst(t, 100, n.Sender, sink)
	stats := eth0.drain(sink)
	assert.NotZero(t, stats.DroppedLater.Packets, "its limit for each flow is left as it was")
	assert.Equal(t, stats.Passed.Packets, stats.DroppedLater.Packets+uint64(sink.Count()))

	eth0.set("rate=200kbit mode=police")
	assert.Equal(t, stats.DroppedLater, eth0.stats().DroppedLater)
	eth0.clear()
	assert.Equal(t, before, labtest.Snapshot(t, n.Sender, eth0.StateDir()))
}

func TestAnyOtherQdiscIsLeftAlone(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	eth0 := egressOf(t, n.Sender)
	require.NoError(t, n.Sender.Netlink.QdiscAdd(netlink.NewHtb(rootOf(n.Sender, netlink.MakeHandle(1, 0)))))
	before := labtest.Snapshot(t, n.Sender, eth0.StateDir())

	_, err := eth0.try("rate=1mbit mode=shape")
	require.ErrorContains(t, err, "(htb) is not nettb's; remove it, or use mode police")
	assert.Equal(t, before, labtest.Snapshot(t, n.Sender, eth0.StateDir()))

	bucket := eth0.set("rate=1mbit").Resolved.Shared
	assert.Equal(t, policy.Police, bucket.Mode)
	assert.Contains(t, bucket.Reason, "not nettb's")
	eth0.clear()
	assert.Equal(t, before, labtest.Snapshot(t, n.Sender, eth0.StateDir()))
}

func TestQdiscRemovedByHand(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	eth0, sink := egressOf(t, n.Sender), labtest.Sink(t, n.Receiver)
	const settings = "rate=1mbit queue=100ms"
	bucket := eth0.set(settings).Resolved.Shared
	root := &netlink.GenericQdisc{QdiscAttrs: rootOf(n.Sender, queue.Handle)}
	root.QdiscType, _, _ = strings.Cut(labtest.Snapshot(t, n.Sender, eth0.StateDir()).Qdiscs[0], " ")
	require.NoError(t, n.Sender.Netlink.QdiscDel(root))
	assert.Contains(t, eth0.requireState(loader.Broken).Reason, "qdisc is gone")

	start := time.Now()
	burst(t, 1000, n.Sender, sink)
	eth0.drain(sink)
	assert.LessOrEqual(t, sink.Total(), allowance(bucket, start)+int64(bucket.Queue.Tokens(bucket.Rate))+frameBytes)

	assert.Equal(t, loader.Repaired, eth0.set(settings).Action)
	eth0.requireState(loader.Enforced)
	assertReaches(t, bucket, n.Sender, sink)
}

func TestPacketsLostWithTheQueueAreCounted(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	eth0, sink := egressOf(t, n.Sender), labtest.Sink(t, n.Receiver)
	eth0.set("rate=1kbit queue=1000s")
	burst(t, 50, n.Sender, sink)
	eth0.set("rate=1kbit mode=police")
	stats := eth0.drain(sink)
	assert.NotZero(t, stats.DroppedLater.Packets)
	assert.EqualValues(t, 50, stats.DroppedLater.Packets+uint64(sink.Count()))
}

func TestTheQdiscsDropsAreCounted(t *testing.T) {
	t.Parallel()
	labtest.NeedNoFQ(t)
	n := labtest.Pair(t, labtest.Silent)
	eth0, sink := egressOf(t, n.Sender), labtest.Sink(t, n.Receiver)
	eth0.set("rate=1mbit mode=leaky")
	qdiscs, err := n.Sender.Netlink.QdiscList(n.Sender.Link())
	require.NoError(t, err)
	leaf := qdiscs[len(qdiscs)-1].Attrs()
	// Its new leaf holds two packets.
	require.NoError(t, n.Sender.Netlink.LinkSetTxQLen(n.Sender.Link(), 2))
	require.NoError(t, n.Sender.Netlink.QdiscReplace(&netlink.GenericQdisc{
		QdiscAttrs: netlink.QdiscAttrs{LinkIndex: n.Sender.Index, Parent: leaf.Parent, Handle: netlink.MakeHandle(1, 0)}, QdiscType: "pfifo",
	}))

	send(t, lab.UDP{Count: 30}, n.Sender, sink)
	stats := eth0.drain(sink)
	assert.NotZero(t, stats.DroppedLater.Packets)
	assert.Equal(t, stats.Passed.Packets, stats.DroppedLater.Packets+uint64(sink.Count()))
}
