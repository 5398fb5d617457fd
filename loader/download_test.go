package loader_test

import (
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// download is the receiver of a routed network: no queue holds the sender's sockets back.
func download(t *testing.T) (*lab.Network, subject) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	return n, egressOf(t, n.Receiver).ingress()
}

// veth is the device in which the download waits.
func (s subject) veth() netlink.Link {
	s.t.Helper()
	link, err := s.from.Netlink.LinkByName(s.status().IFB)
	require.NoError(s.t, err)
	return link
}

func (s subject) peer() netlink.Link {
	s.t.Helper()
	link, err := s.from.Netlink.LinkByIndex(s.veth().Attrs().ParentIndex)
	require.NoError(s.t, err)
	return link
}

// shell runs a line in the subject's namespace, with $VETH and $PEER set if the download waits.
func (s subject) shell(line string) string {
	s.t.Helper()
	if found := s.listed(); len(found) > 0 && found[0].IFB != "" {
		line = fmt.Sprintf("VETH=%s PEER=%s; %s", found[0].IFB, s.peer().Attrs().Name, line)
	}
	output, err := s.from.Output(exec.Command("sh", "-ec", line))
	require.NoError(s.t, err)
	return string(output)
}

// A train of 50 frames takes 400 ms at 1 Mbit/s, and fits the queue.
const trainSettings, trainFrames = "rate=1mbit mode=leaky queue=2s", 50

// requireSpreadOut checks that a train which was sent at once arrives whole, and at the rate.
func requireSpreadOut(t *testing.T, sink *lab.Sink, send func()) {
	t.Helper()
	start := time.Now()
	send()
	await(t, "the train has arrived", func() bool { return sink.Count() == trainFrames })
	assert.Greater(t, sink.Arrivals()[trainFrames-1].At.Sub(start), 350*time.Millisecond)
}

func sendTrain(t *testing.T, n *lab.Network) {
	t.Helper()
	sink := labtest.Sink(t, n.Receiver)
	requireSpreadOut(t, sink, func() { send(t, lab.UDP{Count: trainFrames}, n.Sender, sink) })
}

func TestADownloadIsShaped(t *testing.T) {
	n, eth0 := download(t)
	before := labtest.Snapshot(t, n.Receiver, eth0.StateDir())
	bucket := eth0.set("rate=4mbit").Resolved.Shared
	require.Equal(t, policy.Shape, bucket.Mode)
	assertTCPKeepsTo(t, bucket, lab.TCP{}, n.Sender, n.Receiver)
	assert.Equal(t, loader.Unchanged, eth0.set("rate=4mbit").Action)

	index := eth0.veth().Attrs().Index
	// What TCP has left waiting would take four times as long, and could fill the train's queue.
	await(t, "the queue is empty", func() bool { return eth0.stats().QueueDelay == 0 })
	eth0.set(trainSettings)
	sendTrain(t, n)
	assert.Equal(t, index, eth0.veth().Attrs().Index, "a change keeps the device")
	assert.Empty(t, eth0.requireState(loader.Enforced).Notes)

	for _, settings := range []string{"rate=4mbit mode=police", "rate=4mbit observe=true", ""} {
		eth0.set("rate=4mbit")
		eth0.set(settings)
		assert.Empty(t, labtest.Snapshot(t, n.Receiver, eth0.StateDir()).Detours, settings)
	}
	eth0.set("rate=4mbit")
	eth0.clear()
	assert.Equal(t, before, labtest.Snapshot(t, n.Receiver, eth0.StateDir()))
}

// A download that cannot wait is policed, with its queue for a burst. TCP needs that much to reach the rate.
func TestADownloadOutlivesItsDetour(t *testing.T) {
	for damage, fault := range map[string]string{
		"ip link del $VETH":           "is gone",
		"ip link set $VETH down":      "is down",
		"ip link set $PEER down":      "is down",
		"tc qdisc del dev $VETH root": "qdisc is gone",
	} {
		t.Run(damage, func(t *testing.T) {
			n, eth0 := download(t)
			bucket := eth0.set("rate=50mbit").Resolved.Shared
			eth0.shell(damage)
			assert.Contains(t, eth0.requireState(loader.Broken).Reason, fault+", so excess is dropped instead of delayed")

			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			start := time.Now()
			flow, err := lab.TCP{}.Start(ctx, n.Sender, n.Receiver)
			require.NoError(t, err)
			await(t, "TCP gets 90% of the rate for two seconds", func() bool {
				from := time.Now().Add(-2 * time.Second)
				return from.After(start.Add(500*time.Millisecond)) && flow.Rate(from, time.Now()) > 0.9*float64(bucket.Rate.PerSecond)
			})
			stop()
			require.NoError(t, flow.Wait())
			assert.LessOrEqual(t, flow.Total(), allowance(bucket, start)+int64(bucket.Queue.Tokens(bucket.Rate))+2*largestPacket)

			assert.Equal(t, loader.Repaired, eth0.set("rate=50mbit").Action)
			eth0.requireState(loader.Enforced)
			time.Sleep(bucket.Queue.Duration(bucket.Rate)) // for the debt to end
			eth0.set(trainSettings)
			sendTrain(t, n)
		})
	}
}

func TestADeletedDetourLosesNothing(t *testing.T) {
	n, eth0 := download(t)
	eth0.set(trainSettings)
	eth0.shell("ip link del $PEER")
	sink := labtest.Sink(t, n.Receiver)
	send(t, lab.UDP{Count: trainFrames}, n.Sender, sink)
	await(t, "all have arrived", func() bool { return sink.Count() == trainFrames })
}

func TestADetourThatWasDownIsUsedAgain(t *testing.T) {
	n, eth0 := download(t)
	eth0.set("rate=100mbit")
	eth0.shell("ip link set $VETH down")
	sink := labtest.Sink(t, n.Receiver)
	send(t, lab.UDP{Count: 100}, n.Sender, sink)
	await(t, "all but a few have arrived", func() bool { return sink.Count() >= 90 })

	eth0.shell("ip link set $VETH up")
	defer stream(t, lab.UDP{Rate: 2e6}, n.Sender, sink)()
	await(t, "packets go through it", func() bool { return eth0.veth().Attrs().Statistics.TxPackets > 0 })
}

func TestARenamedDetourIsStillTheLimits(t *testing.T) {
	n, eth0 := download(t)
	before := labtest.Snapshot(t, n.Receiver, eth0.StateDir())
	eth0.set(trainSettings)
	eth0.shell("ip link set $VETH down; ip link set $VETH name moved; ip link set $PEER down; ip link set $PEER name other")
	assert.Contains(t, eth0.requireState(loader.Broken).Reason, "is down")
	assert.Equal(t, loader.Repaired, eth0.set(trainSettings).Action)
	assert.Equal(t, "moved", eth0.requireState(loader.Enforced).IFB)
	assert.ElementsMatch(t, []string{"moved", "other"}, labtest.Snapshot(t, n.Receiver, eth0.StateDir()).Detours)
	sendTrain(t, n)
	eth0.clear()
	assert.Equal(t, before, labtest.Snapshot(t, n.Receiver, eth0.StateDir()))
	assert.NotContains(t, eth0.shell("ip link"), "moved")
}

func TestADetourWithNoWayBackIsBroken(t *testing.T) {
	n, eth0 := download(t)
	eth0.set(trainSettings)
	eth0.shell("tc qdisc del dev $PEER clsact")
	assert.Contains(t, eth0.requireState(loader.Broken).Reason, "packets that wait do not come back")
	assert.Equal(t, loader.Repaired, eth0.set(trainSettings).Action)
	sendTrain(t, n)
}

// Not even a daemon that takes the pair for a network of its own can send through it.
func TestADetourSendsNothingOfItsOwn(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	in0 := egressOf(t, n.RouterIn).ingress()
	in0.set(trainSettings)
	in0.shell("ip addr add 10.7.1.1/24 dev $VETH; ip addr add 10.7.2.1/24 dev $PEER")
	for _, to := range []string{"10.7.1.2:7", "10.7.2.2:7"} {
		_, err := lab.UDP{Count: 5, Source: n.RouterIn.IPv4}.Send(t.Context(), n.RouterIn, netip.MustParseAddrPort(to))
		require.NoError(t, err)
	}
	sendTrain(t, n)
	assert.EqualValues(t, trainFrames, in0.veth().Attrs().Statistics.TxPackets)
	assert.Zero(t, in0.peer().Attrs().Statistics.TxPackets)
	assert.NotContains(t, in0.shell("ip addr show $VETH; ip addr show $PEER"), "inet6")
}

func TestALoopbacksArrivalsArePoliced(t *testing.T) {
	t.Parallel()
	end := &lab.End{Namespace: labtest.Namespace(t), Name: "lo", IPv4: netip.MustParseAddr("127.0.0.1")}
	lo := egressOf(t, end).ingress()
	lo.shell("ip link set lo up")
	bucket := lo.set("rate=1mbit").Resolved.Shared
	assert.Equal(t, policy.Police, bucket.Mode)
	assertReaches(t, bucket, end, labtest.Sink(t, end))
	_, err := lo.try("rate=1mbit mode=shape")
	assert.ErrorContains(t, err, "limit its egress")
}

func TestAnotherToolsShaperIsNamed(t *testing.T) {
	const redirect = "u32 match u32 0 0 action mirred egress redirect dev ifb7"
	for name, c := range map[string]struct{ qdisc, filter, note string }{
		"tbf":          {"tbf rate 1mbit burst 10k latency 50ms", redirect, "the tbf qdisc of ifb7"},
		"htb":          {"htb", redirect, "the htb qdisc of ifb7"},
		"cake":         {"cake bandwidth 1mbit", "matchall action mirred egress redirect dev ifb7", "the cake qdisc of ifb7"},
		"police":       {"pfifo", "matchall action police rate 1mbit burst 10k drop", "a police action"},
		"old police":   {"pfifo", "u32 match u32 0 0 police rate 1mbit burst 10k drop flowid :1", "a police action"},
		"a mirror":     {"htb", "u32 match u32 0 0 action mirred egress mirror dev ifb7", ""},
		"a plain fifo": {"pfifo", redirect, ""},
	} {
		t.Run(name, func(t *testing.T) {
			n, eth0 := download(t)
			if (name == "cake" || strings.Contains(name, "police")) && !labtest.HasFQ(t) {
				t.Skip("needs a kernel with a distribution's qdiscs and actions")
			}
			eth0.shell("ip link add ifb7 up type ifb; tc qdisc add dev ifb7 root " + c.qdisc +
				"; tc qdisc add dev eth0 ingress; tc filter add dev eth0 parent ffff: pref 50 " + c.filter)
			for _, settings := range []string{"rate=20mbit", "rate=20mbit mode=police"} {
				for _, notes := range [][]string{eth0.set(settings).Warnings, eth0.requireState(loader.Enforced).Notes} {
					if c.note == "" {
						assert.NotContains(t, fmt.Sprint(notes), "another tool")
					} else {
						assert.Contains(t, fmt.Sprint(notes), "another tool also limits what eth0 receives, with "+c.note)
					}
				}
			}
			if c.note != "" {
				advice := strings.Split(fmt.Sprint(eth0.status().Notes), "`")[1]
				eth0.shell(advice)
				assert.Empty(t, eth0.requireState(loader.Enforced).Notes)
				assertReaches(t, eth0.set("rate=4mbit").Resolved.Shared, n.Sender, labtest.Sink(t, n.Receiver))
			}
		})
	}
}

func TestOtherFiltersSeeADownloadOnce(t *testing.T) {
	for name, isFirst := range map[string]bool{"there first": true, "added later": false} {
		t.Run(name, func(t *testing.T) {
			n, eth0 := download(t)
			if !isFirst {
				eth0.set(trainSettings)
			}
			other := addFilter(t, n.Receiver, netlink.HANDLE_MIN_INGRESS, false, netlink.TC_ACT_UNSPEC)
			eth0.set(trainSettings)
			sendTrain(t, n)
			assert.EqualValues(t, trainFrames, other.seen())
			assert.Contains(t, fmt.Sprint(eth0.requireState(loader.Enforced).Notes), "packets that it accepts or redirects do not wait")

			eth0.clear()
			assert.Equal(t, 1, labtest.Snapshot(t, n.Receiver, eth0.StateDir()).Filters)
		})
	}
}

func TestADownloadIsPolicedWhereFiltersAreShared(t *testing.T) {
	n, eth0 := download(t)
	_, err := n.Receiver.Output(exec.Command("tc", "qdisc", "add", "dev", "eth0", "ingress_block", "5", "clsact"))
	require.NoError(t, err)
	_, err = eth0.try("rate=1mbit mode=shape")
	assert.ErrorContains(t, err, "eth0 shares its ingress filters")
	if labtest.HasTCX(t) { // or the limit itself would be a filter
		bucket := eth0.set("rate=1mbit").Resolved.Shared
		assert.Equal(t, policy.Police, bucket.Mode)
		assertReaches(t, bucket, n.Sender, labtest.Sink(t, n.Receiver))
	}
}

func TestADetourIsTheLimitsAlone(t *testing.T) {
	n, eth0 := download(t)
	eth0.set(trainSettings)
	device := eth0.veth().Attrs()
	assert.ErrorContains(t, n.Receiver.Do(func() error {
		return eth0.Set(t.Context(), policy.Target{Interface: device.Name}, policy.Egress, policy.Limit{})
	}), "name that interface, with --ingress")

	_, err := n.Receiver.Output(exec.Command("tc", "qdisc", "replace", "dev", device.Name, "root", "handle", "1:", "pfifo"))
	require.NoError(t, err)
	eth0.requireState(loader.Broken)
	assert.Equal(t, loader.Repaired, eth0.set(trainSettings).Action)
	sendTrain(t, n)
}

func TestADownloadIsShapedBesideAForeignQdisc(t *testing.T) {
	n, eth0 := download(t)
	require.NoError(t, n.Receiver.Netlink.QdiscAdd(netlink.NewHtb(netlink.QdiscAttrs{
		LinkIndex: n.Receiver.Index, Parent: netlink.HANDLE_ROOT, Handle: netlink.MakeHandle(1, 0),
	})))
	eth0.set(trainSettings)
	sendTrain(t, n)
	assert.Contains(t, labtest.Snapshot(t, n.Receiver, eth0.StateDir()).Qdiscs, "htb 1:0")
}

func TestADetourGoesWithTheLimitOfADeletedInterface(t *testing.T) {
	n, eth0 := download(t)
	eth0.set("rate=1mbit")
	require.NoError(t, n.Receiver.Netlink.LinkDel(n.Receiver.Link()))
	eth0.clear()
	links, err := n.Receiver.Netlink.LinkList()
	require.NoError(t, err)
	assert.Len(t, links, 1, "only the loopback is left")
}

// PPP and WireGuard devices have no Ethernet header either.
func TestADownloadIsShapedWithoutEthernet(t *testing.T) {
	t.Parallel()
	end, tun := addTun(t)
	egressOf(t, end).ingress().set(trainSettings)
	sink, peer := labtest.Sink(t, end), &lab.End{MAC: make([]byte, 6), Peer: &lab.End{MAC: make([]byte, 6)}}
	packet := peer.UDPFrame(netip.MustParseAddrPort("10.0.9.2:7"), sink.Addr, make([]byte, frameBytes))[14:]
	requireSpreadOut(t, sink, func() {
		for range trainFrames {
			_, err := tun.Write(packet)
			require.NoError(t, err)
		}
	})
}

// The kernel lets only IP packets keep their stamp through a redirect, and PPPoE frames are none.
func TestFramesThatAreNotIPWaitToo(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	eth0 := egressOf(t, n.Receiver).ingress()
	eth0.set(trainSettings)
	frame := slices.Concat(n.Receiver.MAC, n.Sender.MAC, []byte{unix.ETH_P_PPP_SES >> 8, unix.ETH_P_PPP_SES & 0xff}, make([]byte, frameBytes-14))
	start := time.Now()
	_, err := lab.Frames{Frame: func(int) []byte { return frame }, Count: trainFrames}.Send(t.Context(), n.Sender)
	require.NoError(t, err)
	name := eth0.status().IFB
	await(t, "the frames have left the veth", func() bool {
		link, err := n.Receiver.Netlink.LinkByName(name)
		require.NoError(t, err)
		return link.Attrs().Statistics.TxPackets == trainFrames
	})
	assert.Greater(t, time.Since(start), 350*time.Millisecond)
}
