package devices

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/safchain/ethtool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// passed adds up the IPv4 flows of a limit.
func (s *site) passed(device string) (total count) {
	for _, f := range s.flows() {
		if f.Target == device && f.Src.Is4() {
			total = count{total.Packets + f.Passed.Packets, total.Bytes + f.Passed.Bytes}
		}
	}
	return total
}

// deliver sends datagrams one way, and waits until all have arrived.
func (s *site) deliver(direction string, packets int) *lab.Sink {
	sink, stop := s.stream(direction, lab.UDP{Size: frame, Count: packets, Rate: 1e6})
	require.Eventually(s.t, func() bool { return sink.Count() == packets }, patience, pollInterval)
	stop()
	return sink
}

// acceptESPInUDP opens the socket that a key daemon would hold.
func acceptESPInUDP(s *site) {
	require.NoError(s.t, s.host.Do(func() error {
		conn, err := net.ListenUDP("udp4", &net.UDPAddr{Port: 4500})
		if err != nil {
			return err
		}
		s.t.Cleanup(func() { _ = conn.Close() })
		file, err := conn.File()
		if err != nil {
			return err
		}
		defer file.Close()
		return unix.SetsockoptInt(int(file.Fd()), unix.IPPROTO_UDP, unix.UDP_ENCAP, unix.UDP_ENCAP_ESPINUDP)
	}))
}

func decryptInGRO(s *site) {
	if !labtest.Emulated() {
		s.t.Skip("loads a module that changes IPsec for the whole machine")
	}
	s.run(s.host.Namespace, "", "modprobe", "esp4_offload")
	require.NoError(s.t, s.host.Do(func() error {
		tool, err := ethtool.NewEthtool()
		if err != nil {
			return err
		}
		defer tool.Close()
		return tool.Change("eth0", map[string]bool{"rx-gro": true, "rx-udp-gro-forwarding": true})
	}))
}

func TestIPsecIsChargedOnce(t *testing.T) {
	const packets = 20
	const encrypted = frame + 20 + 8 + 2 // an outer header, and ESP's header and trailer
	const routed = "addr add 10.9.0.ME/32 dev lo;route add 10.9.0.YOU via 10.0.1.YOU;"
	for name, c := range map[string]struct {
		build func(*site)
		size  uint64
	}{
		"esp": {func(s *site) { s.mirror(routed + tunnelIPsec("", "")) }, encrypted},
		"esp in udp": {func(s *site) {
			s.mirror(routed + tunnelIPsec("", " encap espinudp 4500 4500 0.0.0.0"))
			acceptESPInUDP(s)
		}, encrypted + 8},
		"decrypted before the hook, by GRO": {func(s *site) {
			decryptInGRO(s)
			s.mirror(routed + tunnelIPsec("", ""))
		}, frame},
		"under an xfrm device with a limit of its own": {func(s *site) {
			s.stack("link add dev0 type xfrm dev eth0 if_id 7;" + tunnelIPsec(" if_id 7", ""))
			s.nettb.Must("set", "dev0", "--ingress")
		}, encrypted},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			c.build(s)
			s.useInner()
			s.nettb.Must("set", "eth0", "--ingress", "--rate", "100mbit")
			s.deliver(ingress, packets)
			assert.Equal(t, count{packets, packets * c.size}, s.passed("eth0"))
			if _, err := s.host.Netlink.LinkByName("dev0"); err == nil {
				assert.Equal(t, count{packets, packets * bare}, s.passed("dev0"))
			}
		})
	}
}

// A gateway with one interface sends what it has decrypted out where it came in.
func TestDecryptedPacketIsChargedAsItLeaves(t *testing.T) {
	t.Parallel()
	const packets = 20
	s := newSite(t)
	s.mirror(tunnelIPsec("", ""))
	s.ip(s.remote.Namespace, "addr add 10.9.0.2/32 dev lo")
	s.ip(s.host.Namespace, "xfrm policy add src 10.9.0.2 dst 10.9.0.1 dir fwd tmpl src 10.0.1.2 dst 10.0.1.1 proto esp mode tunnel")
	require.NoError(t, s.host.Sysctl("net/ipv4/ip_forward", "1"))
	s.useInner()
	s.nettb.Must("set", "eth0", "--ingress")
	s.nettb.Must("set", "eth0", "--egress")
	_, err := lab.UDP{Count: packets}.Send(t.Context(), s.remote, netip.AddrPortFrom(s.local.IPv4, 9))
	require.NoError(t, err)
	assert.Eventually(t, func() bool {
		return slices.ContainsFunc(s.flows(), func(f flow) bool { return f.Direction == egress && f.Dport == 9 && f.Passed.Packets == packets })
	}, patience, pollInterval)
}

func TestTCPInVXLANIsChargedAsOnTheWire(t *testing.T) {
	const payload, headers = 4 << 20, 14 + 20 + 8 + 8 + 14 + 20 + 32
	for _, direction := range []string{egress, ingress} {
		t.Run(direction, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.stack(vxlan + " dev eth0")
			s.nettb.Must("set", "eth0", "--"+direction)
			from, to := s.ends(direction)
			transfer, err := lab.TCP{Bytes: payload}.Start(t.Context(), from, to)
			require.NoError(t, err)
			require.NoError(t, transfer.Wait())
			passed := s.passed("eth0")
			// TCP may send some data twice on a busy machine, but then in full segments too.
			assert.GreaterOrEqual(t, passed.Bytes, payload+passed.Packets*headers*99/100)
			assert.LessOrEqual(t, passed.Bytes, passed.Packets*1514)
			link, err := s.host.Netlink.LinkByName("eth0")
			require.NoError(t, err)
			assert.Less(t, max(link.Attrs().Statistics.TxPackets, link.Attrs().Statistics.RxPackets), passed.Packets/2, "most were offloaded")
		})
	}
}

func TestWrappedFlowsAndLinkMessagesOnALiveLink(t *testing.T) {
	t.Parallel()
	const packets = 10
	s := newSite(t)
	s.nettb.Must("set", "eth0", "--ingress", "--mode", "police", "--rate", "1kbit", "--burst", "1500")
	wrappers := []string{
		"\x88\x64\x11\x00\x00\x01\x04\x06\x00\x21",                 // PPPoE
		"\x81\x00\x00\x07\x88\x47\x00\x01\x00\x40\x00\x02\x01\x40", // two MPLS labels in a VLAN
		"\x04\x0c\xaa\xaa\x03\x00\x00\x00\x08\x00",                 // LLC/SNAP
	}
	udp := s.remote.UDPFrame(netip.AddrPortFrom(s.remote.IPv4, 1000), netip.AddrPortFrom(s.host.IPv4, 2000), make([]byte, 1000))
	lacp := slices.Concat(udp[:12], binary.BigEndian.AppendUint16(nil, unix.ETH_P_SLOW), make([]byte, 110))
	_, err := lab.Frames{Count: 4 * packets, Frame: func(n int) []byte {
		if n%4 == len(wrappers) {
			return lacp
		}
		return slices.Concat(udp[:12], []byte(wrappers[n%4]), udp[14:])
	}}.Send(t.Context(), s.remote)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		flows := s.flows()
		require.Len(t, flows, 2)
		for _, f := range flows {
			if f.Dport == 2000 {
				assert.EqualValues(t, 3*packets, f.Passed.Packets+f.Dropped.Packets)
				assert.Greater(t, f.Dropped.Packets, f.Passed.Packets)
			} else {
				assert.EqualValues(t, packets, f.Passed.Packets, "LACP")
			}
		}
	}, patience, pollInterval)
}

func TestShapedPacketHasItsTimeOfArrival(t *testing.T) {
	t.Parallel()
	labtest.NeedFQ(t)
	for name, build := range map[string]func(*site) (device string){
		"across namespaces": func(*site) string { return "eth0" },
		"within one": func(s *site) string {
			// Each end has a routing table that knows nothing of the other's address being local.
			s.ip(s.host.Namespace, "link add dev0 type veth peer name dev1;link set dev0 up;link set dev1 up;"+
				"addr add 10.9.0.1/24 dev dev0;addr add 10.9.0.2/24 dev dev1;route add 10.9.0.2 dev dev0 table 7;"+
				"rule add pref 2 table local;rule del pref 0;rule add pref 1 iif lo to 10.9.0.2 from 10.9.0.1 table 7")
			require.NoError(s.t, s.host.Sysctl("net/ipv4/conf/all/accept_local", "1"))
			s.remote = s.host
			s.useInner()
			return "dev0"
		},
	} {
		s := newSite(t)
		s.nettb.Must("set", build(s), "--mode", "leaky", "--rate", "100pps", "--queue", "100p")
		start := time.Now()
		for _, arrival := range s.deliver(egress, 20).Arrivals() {
			require.WithinRange(t, arrival.At, start, time.Now(), name)
		}
		assert.True(t, slices.ContainsFunc(s.flows(), func(f flow) bool { return f.Delayed.Packets > 0 }), name)
	}
}

func TestMarkAtIngressIsNoted(t *testing.T) {
	t.Parallel()
	const note = "rule marked: arriving packets have not met the firewall yet"
	s := newSite(t)
	rule := []string{"--rule", "marked", "--mark", "7"}
	assert.NotContains(t, s.set("eth0", egress, rule...).Stderr, note)
	assert.Contains(t, s.set("eth0", ingress, rule...).Stderr, note)
	for _, limit := range s.statuses() {
		if limit.Direction == egress {
			assert.Empty(t, limit.Notes)
		} else if assert.Len(t, limit.Notes, 1) {
			assert.Contains(t, limit.Notes[0], note)
		}
	}
}
