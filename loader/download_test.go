package loader_test

import (
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/labtest"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// download is the receiver of a routed network: no queue holds the sender's sockets back.
func download(t *testing.T) (*lab.Network, subject) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	return n, egressOf(t, n.Receiver).ingress()
}

func (s subject) ifb() netlink.Link {
	s.t.Helper()
	link, err := s.from.Netlink.LinkByName(s.status().IFB)
	require.NoError(s.t, err)
	return link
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
	bucket := eth0.set("rate=4mbit").Plan.Shared
	require.Equal(t, policy.Shape, bucket.Mode)
	assertTCPKeepsTo(t, bucket, lab.TCP{}, n.Sender, n.Receiver)
	assert.Equal(t, loader.Unchanged, eth0.set("rate=4mbit").Action)

	index := eth0.ifb().Attrs().Index
	eth0.set(trainSettings)
	sendTrain(t, n)
	assert.Equal(t, index, eth0.ifb().Attrs().Index, "a change keeps the device")
	assert.Empty(t, eth0.requireState(loader.Enforced).Notes)

	for _, settings := range []string{"rate=4mbit mode=police", "rate=4mbit observe=true", ""} {
		eth0.set("rate=4mbit")
		eth0.set(settings)
		assert.Empty(t, labtest.Snapshot(t, n.Receiver, eth0.StateDir()).IFBs, settings)
	}
	eth0.set("rate=4mbit")
	eth0.clear()
	assert.Equal(t, before, labtest.Snapshot(t, n.Receiver, eth0.StateDir()))
}

func TestADownloadOutlivesItsIFB(t *testing.T) {
	for fault, damage := range map[string]func(*netlink.Handle, netlink.Link) error{
		"is gone": (*netlink.Handle).LinkDel,
		"is down": (*netlink.Handle).LinkSetDown,
	} {
		t.Run(fault, func(t *testing.T) {
			n, eth0 := download(t)
			bucket := eth0.set(trainSettings).Plan.Shared
			require.NoError(t, damage(n.Receiver.Netlink, eth0.ifb()))
			reason := eth0.requireState(loader.Broken).Reason
			assert.Contains(t, reason, fault+", so excess is dropped instead of delayed")

			start, sink := time.Now(), labtest.Sink(t, n.Receiver)
			stop := stream(t, lab.UDP{Rate: 5e6}, n.Sender, sink)
			await(t, "the limit drops", func() bool { return eth0.stats().Dropped.Packets > 0 })
			awaitFloor(t, bucket, sink)
			stop()
			assert.LessOrEqual(t, sink.Total(), allowance(bucket, start)+int64(bucket.Queue.Tokens(bucket.Rate))+2*frameBytes)

			assert.Equal(t, loader.Repaired, eth0.set(trainSettings).Action)
			eth0.requireState(loader.Enforced)
			time.Sleep(bucket.Queue.Duration(bucket.Rate) / 2) // for the flood's debt to leave room
			sendTrain(t, n)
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

func TestAnIFBNeverBypassesTheFirewall(t *testing.T) {
	n, eth0 := download(t)
	eth0.set("rate=1mbit")
	_, err := n.Receiver.Output(exec.Command("nft",
		"add table netdev edge; add chain netdev edge scrub { type filter hook ingress device eth0 priority 0; }"))
	require.NoError(t, err)
	const bypass = "bypass the nftables chain scrub of table edge"
	assert.Contains(t, eth0.requireState(loader.Broken).Reason, bypass)

	bucket := eth0.set("rate=1mbit").Plan.Shared
	assert.Equal(t, policy.Police, bucket.Mode)
	assert.Contains(t, bucket.Reason, bypass)
	assert.Empty(t, labtest.Snapshot(t, n.Receiver, eth0.StateDir()).IFBs)
	_, err = eth0.try("rate=1mbit mode=shape")
	assert.ErrorContains(t, err, bypass)
}

func TestADownloadIsPolicedWhereFiltersAreShared(t *testing.T) {
	n, eth0 := download(t)
	_, err := n.Receiver.Output(exec.Command("tc", "qdisc", "add", "dev", "eth0", "ingress_block", "5", "clsact"))
	require.NoError(t, err)
	_, err = eth0.try("rate=1mbit mode=shape")
	assert.ErrorContains(t, err, "eth0 shares its ingress filters")
	if labtest.HasTCX(t) { // or the limit itself would be a filter
		bucket := eth0.set("rate=1mbit").Plan.Shared
		assert.Equal(t, policy.Police, bucket.Mode)
		assertReaches(t, bucket, n.Sender, labtest.Sink(t, n.Receiver))
	}
}

func TestAnIFBIsTheLimitsAlone(t *testing.T) {
	n, eth0 := download(t)
	eth0.set(trainSettings)
	device := eth0.ifb().Attrs()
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

func TestAnIFBGoesWithTheLimitOfADeletedInterface(t *testing.T) {
	n, eth0 := download(t)
	eth0.set("rate=1mbit")
	require.NoError(t, n.Receiver.Netlink.LinkDel(n.Receiver.Link()))
	eth0.clear()
	links, err := n.Receiver.Netlink.LinkList()
	require.NoError(t, err)
	assert.False(t, slices.ContainsFunc(links, func(link netlink.Link) bool { return link.Type() == "ifb" }))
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
	await(t, "the frames have left the ifb", func() bool {
		link, err := n.Receiver.Netlink.LinkByName(name)
		require.NoError(t, err)
		return link.Attrs().Statistics.TxPackets == trainFrames
	})
	assert.Greater(t, time.Since(start), 350*time.Millisecond)
}
