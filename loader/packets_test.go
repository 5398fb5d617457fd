package loader_test

import (
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/safchain/ethtool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/maps"
)

func setFeatures(t *testing.T, end *lab.End, features map[string]bool) {
	require.NoError(t, end.Do(func() error {
		tool, err := ethtool.NewEthtool()
		if err != nil {
			return err
		}
		defer tool.Close()
		return tool.Change(end.Name, features)
	}))
}

// receiveLikeANIC makes the sender cut TCP into frames, and the receiver take them from one ring
// and merge them. Otherwise each CPU delivers what it sends, and two can overtake each other.
func receiveLikeANIC(t *testing.T, n *lab.Network) {
	setFeatures(t, n.Sender, map[string]bool{"tx-tcp-segmentation": false, "tx-tcp6-segmentation": false})
	setFeatures(t, n.Receiver, map[string]bool{"rx-gro": true})
}

func TestMergedPacketsCountAtTheirWireSize(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	receiveLikeANIC(t, n)
	eth0 := egressOf(t, n.Receiver).ingress()
	eth0.set("")
	merged := addBystander(t, n.Receiver, netlink.HANDLE_MIN_INGRESS, false)

	for _, ipv6 := range []bool{false, true} {
		transfer(t, lab.TCP{IPv6: ipv6, Bytes: 500_000}, n.Sender, n.Receiver)
	}
	await(t, "the counters equal the frames on the wire", func() bool {
		link, err := n.Sender.Netlink.LinkByIndex(n.Sender.Index)
		require.NoError(t, err)
		// Towards a peer with GRO, a veth leaves the Ethernet headers out of its count.
		wire := link.Attrs().Statistics
		return eth0.stats().Passed == maps.Count{Packets: wire.TxPackets, Bytes: wire.TxBytes + 14*wire.TxPackets}
	})
	assert.Less(t, merged.seen(), eth0.stats().Passed.Packets, "GRO merged nothing")
}

// addTun makes a device with no Ethernet header, and returns the file at its far end.
func addTun(t *testing.T) (*lab.End, *os.File) {
	ns := labtest.Namespace(t)
	tun := &netlink.Tuntap{
		LinkAttrs: netlink.LinkAttrs{Name: "tun0"}, Mode: netlink.TUNTAP_MODE_TUN,
		Flags: netlink.TUNTAP_NO_PI, Queues: 1, NonPersist: true,
	}
	require.NoError(t, ns.Do(func() error { return netlink.LinkAdd(tun) }))
	t.Cleanup(func() { _ = tun.Fds[0].Close() })
	end := &lab.End{Namespace: ns, Name: tun.Name, Index: tun.Index, IPv4: netip.MustParseAddr("10.0.9.1")}
	require.NoError(t, ns.Sysctl("net/ipv6/conf/tun0/disable_ipv6", "1"))
	require.NoError(t, ns.Netlink.LinkSetUp(tun))
	require.NoError(t, end.AddAddress(netip.PrefixFrom(end.IPv4, 24)))
	return end, tun.Fds[0]
}

func TestDeviceWithNoEthernetHeader(t *testing.T) {
	t.Parallel()
	end, tun := addTun(t)
	const count, ipBytes = 100, frameBytes - 14
	out, to := egressOf(t, end), netip.MustParseAddrPort("10.0.9.2:7")
	in := out.ingress()
	in.set("")
	bucket := out.set("rule=echo proto=udp dport=7 rate=400kbit").Resolved.Rules[0].Shared
	start := time.Now()
	_, err := lab.UDP{Count: count}.Send(t.Context(), end, to)
	require.NoError(t, err)

	rule, packet := out.stats().Rules[0], make([]byte, 2000)
	assert.Equal(t, maps.Count{Packets: count, Bytes: count * ipBytes}, rule.Passed.Plus(rule.Dropped))
	require.NoError(t, tun.SetReadDeadline(time.Now().Add(patience)))
	for range rule.Passed.Packets {
		_, err := tun.Read(packet)
		require.NoError(t, err)
	}
	assert.LessOrEqual(t, int64(rule.Passed.Bytes), allowance(bucket, start)+frameBytes)

	_, err = tun.Write(packet[:ipBytes])
	require.NoError(t, err)
	flows, err := in.Flows(in.status())
	require.NoError(t, err)
	require.Len(t, flows, 1)
	assert.Equal(t, to, netip.AddrPortFrom(flows[0].Dst, flows[0].Dport))
	assert.Equal(t, maps.Count{Packets: 1, Bytes: ipBytes}, flows[0].Passed)
}

func TestFragmentsCountForTheirDatagramsFlow(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	out, in := egressOf(t, n.Sender), egressOf(t, n.Receiver).ingress()
	const datagrams, fragmentsEach = 10, 3
	for _, side := range []subject{out, in} {
		side.set("rule=big proto=udp dport=7000")
	}
	for _, addr := range []netip.Addr{n.Receiver.IPv4, n.Receiver.IPv6} {
		sink, err := n.Receiver.Listen(addr, 7000)
		require.NoError(t, err)
		t.Cleanup(sink.Close)
		send(t, lab.UDP{Count: datagrams, Size: 4000}, n.Sender, sink)
		await(t, "the datagrams arrive", func() bool { return sink.Count() == datagrams })
	}
	for _, side := range []subject{out, in} {
		flows, err := side.Flows(side.status())
		require.NoError(t, err)
		require.Len(t, flows, 2)
		for _, flow := range flows {
			assert.EqualValues(t, datagrams*fragmentsEach, flow.Passed.Packets)
			assert.Equal(t, "big", flow.Rule)
		}
	}
}

// One datagram leaves the bucket in debt for minutes.
func TestNeighboursAreFoundThroughAnEmptyBucket(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"police": "rate=1kbit burst=1 mode=police", "shape": "rate=1kbit queue=1000s"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := labtest.Pair(t)
			eth0, sink := egressOf(t, n.Sender), labtest.Sink(t, n.Receiver)
			for _, end := range []*lab.End{n.Sender, n.Receiver} {
				require.NoError(t, end.Netlink.LinkSetMTU(end.Link(), 65000))
			}
			eth0.set(settings)
			stop := stream(t, lab.UDP{Size: 60_000, Rate: 5e6}, n.Sender, sink)
			await(t, "the bucket is empty", func() bool { return sink.Count() > 0 })
			stop()

			for _, addr := range []netip.Addr{n.Sender.IPv4, n.Sender.IPv6} {
				_ = n.Receiver.Netlink.NeighDel(&netlink.Neigh{LinkIndex: n.Receiver.Index, IP: net.IP(addr.AsSlice())})
				back := listen(t, n.Sender, addr)
				stream(t, lab.UDP{Rate: 1e5}, n.Receiver, back)
				await(t, "the peer has found "+addr.String(), func() bool { return back.Count() > 0 })
			}
		})
	}
}
