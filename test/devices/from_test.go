package devices

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

const (
	behindBridge = "link add br0 type bridge;addr flush in0;link set in0 master br0;addr add 10.0.1.2/24 dev br0;link set br0 up"
	masquerade   = "table ip t { chain out { type nat hook postrouting priority 100; oifname out0 masquerade; }; }\n"
)

// counted returns the packets that a router's only rule has passed.
func (s *site) counted() uint64 {
	return labtest.JSON[struct {
		Targets []struct{ Rules []struct{ Passed count } }
	}](s.nettb, "stats", "out0").Targets[0].Rules[0].Passed.Packets
}

// newQuietRouter has no IPv6, so only a test's own packets cross it, and ARP.
func newQuietRouter(t *testing.T) *site {
	s := newRouter(t)
	for _, end := range []*lab.End{s.local, s.host, s.remote} {
		require.NoError(t, end.Sysctl("net/ipv6/conf/all/disable_ipv6", "1"))
	}
	return s
}

func (s *site) bridgeAndMasquerade() {
	s.ip(s.host.Namespace, behindBridge)
	s.run(s.host.Namespace, masquerade, "nft", "-f", "-")
}

func TestFromMatchesAndLeavesOthersFieldsAlone(t *testing.T) {
	const packets = 5
	for name, c := range map[string]struct {
		build func(*site)
		size  int
		each  uint64 // frames for each datagram
	}{
		"routed":           {func(*site) {}, frame, 1},
		"bridge and NAT":   {(*site).bridgeAndMasquerade, frame, 1},
		"fragments in NAT": {(*site).bridgeAndMasquerade, 4000, 3},
		"with a large index": {func(s *site) {
			s.ip(s.host.Namespace, "link del in0;link add in0 index 70000 type veth peer eth0 netns "+s.local.Path()+
				";addr add 10.0.1.2/24 dev in0;link set in0 up")
			s.ip(s.local.Namespace, "addr add 10.0.1.1/24 dev eth0;link set eth0 up;route add default via 10.0.1.2")
		}, frame, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newQuietRouter(t)
			c.build(s)
			s.deliver(egress, 1) // ARP is done before the neighbour would drop it
			s.nettb.Must("set", "out0", "--rule", "lan", "--from", "in0", "--rate", "10mbit", "--mode", "police")
			s.addFieldOwner("in0", "out0")
			sink, _ := s.stream(egress, lab.UDP{Size: c.size, Count: packets, Rate: 1e6})
			require.Eventually(t, func() bool { return sink.Count() == packets }, patience, pollInterval, "the neighbour drops what nettb has written in")
			assert.Equal(t, packets*c.each, s.counted())
		})
	}
}

func TestFromTellsABridgesPortsApart(t *testing.T) {
	t.Parallel()
	s := newQuietRouter(t)
	s.bridgeAndMasquerade()
	other := &lab.End{Namespace: labtest.Namespace(t), IPv4: netip.MustParseAddr("10.0.1.3")}
	require.NoError(t, other.Sysctl("net/ipv6/conf/default/disable_ipv6", "1"))
	s.ip(s.host.Namespace, "link add in1 type veth peer eth0 netns "+other.Path()+";link set in1 master br0 up")
	s.ip(other.Namespace, "addr add 10.0.1.3/24 dev eth0;link set eth0 up;route add default via 10.0.1.2")
	s.nettb.Must("set", "out0", "--rule", "lan", "--from", "in0", "--rate", "1gbit")

	s.deliver(egress, 3) // these wait for ARP between the two hooks
	source := s.local
	s.local = other
	s.deliver(egress, 4)
	s.local = s.host
	s.deliver(egress, 5)
	assert.EqualValues(t, 3, s.counted())

	const payload = 1 << 20 // in offloaded packets
	transfer, err := lab.TCP{Bytes: payload}.Start(t.Context(), source, s.remote)
	require.NoError(t, err)
	require.NoError(t, transfer.Wait())
	assert.Greater(t, s.counted(), uint64(payload/1500))
	for _, f := range labtest.JSON[struct {
		Flows []struct{ Proto, Rule string }
	}](s.nettb, "flows", "--proto", "tcp", "--interval", "10ms").Flows {
		assert.Equal(t, "lan", f.Rule)
	}
}

// An overlay network, such as Flannel's, wraps what a pod sends before it leaves the node.
func TestFromOutlastsATunnel(t *testing.T) {
	t.Parallel()
	s := newQuietRouter(t)
	s.ip(s.host.Namespace, behindBridge+";link add dev0 type vxlan id 7 dstport 4789 remote 10.0.2.2;addr add 10.9.0.1/24 dev dev0;link set dev0 up")
	s.ip(s.remote.Namespace, "link add dev0 type vxlan id 7 dstport 4789 remote 10.0.2.1;addr add 10.9.0.2/24 dev dev0;link set dev0 up;"+
		"route add 10.0.1.0/24 via 10.9.0.1")
	for _, end := range []*lab.End{s.host, s.remote} {
		require.NoError(t, end.Sysctl("net/ipv6/conf/dev0/disable_ipv6", "1"))
	}
	s.remote = &lab.End{Namespace: s.remote.Namespace, IPv4: netip.MustParseAddr("10.9.0.2")}
	s.nettb.Must("set", "out0", "--rule", "lan", "--from", "in0", "--rate", "10mbit")
	s.deliver(egress, 3)
	pings, err := s.local.Ping(t.Context(), s.remote.IPv4, 2, time.Millisecond)
	require.NoError(t, err)
	require.Len(t, pings.Times, 2)
	assert.EqualValues(t, 3+2, s.counted())
}

// The source's own limit takes its packets through a veth pair, which must keep their hash.
func TestFromOutlastsAShapedDownload(t *testing.T) {
	rule := []string{"set", "out0", "--rule", "lan", "--from", "in0", "--rate", "10mbit"}
	download := []string{"set", "in0", "--ingress", "--mode", "shape", "--rate", "100kbit"}
	for name, commands := range map[string][][]string{"rule first": {rule, download}, "download first": {download, rule}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newQuietRouter(t)
			s.bridgeAndMasquerade()
			for _, command := range commands {
				s.nettb.Must(command...)
			}
			s.deliver(egress, 3)
			assert.EqualValues(t, 3, s.counted())
		})
	}
}

func TestFromOfTheSecondReleaseHoldsUntilUpgradeOrClear(t *testing.T) {
	for _, command := range [][]string{{"upgrade"}, {"set", "out0", "--rate", "20mbit"}, {"clear", "out0"}} {
		t.Run(command[0], func(t *testing.T) {
			t.Parallel()
			s := newQuietRouter(t)
			s.bridgeAndMasquerade()
			s.nettb.As(labtest.SecondRelease).Must("set", "out0", "--rule", "lan", "--from", "in0", "--rate", "10mbit")
			require.Equal(t, "enforced", s.onlyStatus().State)
			s.deliver(egress, 3)
			require.EqualValues(t, 3, s.counted())

			s.nettb.Must(command...)
			s.addFieldOwner("in0", "")
			s.deliver(egress, 4)
			if command[0] != "clear" {
				assert.Equal(t, "enforced", s.onlyStatus().State)
				assert.EqualValues(t, 3+4, s.counted())
			}
		})
	}
}

func TestIPsecLeavesOthersFieldsAlone(t *testing.T) {
	t.Parallel()
	const packets = 5
	s := newSite(t)
	s.mirror("addr add 10.9.0.ME/32 dev lo;route add 10.9.0.YOU via 10.0.1.YOU;" + tunnelIPsec("", ""))
	s.useInner()
	s.nettb.Must("set", "eth0", "--ingress", "--rate", "100mbit", "--mode", "police")
	s.addNeighbour(s.host.Namespace, "eth0", ingress, expect(skbTCIndex, 0), expect(skbMark, 0))
	s.deliver(ingress, packets)
	assert.EqualValues(t, packets, s.passed("eth0").Packets)
}
