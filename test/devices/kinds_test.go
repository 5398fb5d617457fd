package devices

import (
	"crypto/ecdh"
	"crypto/rand"
	"encoding/binary"
	"io"
	"net/netip"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
)

// A kind is one way to set up an interface named dev0, and what a limit on it does in each direction.
type kind struct {
	name     string
	isRouter bool
	build    func(*site)
	// isBare is set if packets are charged without an Ethernet header.
	isBare bool
	// whyPoliced has the reason if its downloads cannot wait.
	whyPoliced      string
	egress, ingress outcome
}

// An outcome is zero if the traffic is limited. Otherwise it has the words with which nettb refuses
// the limit or notes that the traffic gets around it, and an interface that those words name.
type outcome struct{ refusal, gap, instead string }

func stacked(commands string) func(*site) { return func(s *site) { s.stack(commands) } }

const endpoints = " local 10.0.1.ME remote 10.0.1.YOU"

var (
	switched  = outcome{gap: "what dev0 switches from port to port is not limited; limit its ports (in0, out0)", instead: "out0"}
	offloaded = outcome{gap: `flowtable "fast" forwards can skip dev0, and are then not limited; limit the interfaces below it (out0)`, instead: "out0"}
)

// docs/devices.md has this table for users.
var kinds = []kind{
	{name: "bridge", build: stacked("link add dev0 type bridge;link set eth0 master dev0")},
	{name: "bridge, from port to port", isRouter: true, build: switchPorts, egress: switched, ingress: switched},
	{name: "bridge under a flowtable", isRouter: true, build: offloadPorts, egress: offloaded, ingress: offloaded},
	{name: "bond", build: stacked("link add dev0 type bond mode active-backup;link set eth0 down;link set eth0 master dev0")},
	{name: "vlan", build: stacked("link add dev0 link eth0 type vlan id 7")},
	{name: "macvlan", build: stacked("link add dev0 link eth0 type macvlan mode bridge")},
	{name: "ipvlan", build: stacked("link add dev0 link eth0 type ipvlan mode l2")},
	{name: "ipvlan l3", build: routedIPVLAN("l3")},
	{name: "ipvlan l3s", build: routedIPVLAN("l3s"), ingress: outcome{refusal: "limit its parent (eth0)", instead: "eth0"}},
	{
		name: "vrf", isRouter: true, build: joinVRF,
		egress:  outcome{gap: "what dev0 forwards, and multicast, is not limited; limit its members (in0, out0)", instead: "out0"},
		ingress: outcome{refusal: "limit its members (in0, out0) instead", instead: "out0"},
	},
	{name: "tun", build: relayed(netlink.TUNTAP_MODE_TUN), isBare: true},
	{name: "tap", build: relayed(netlink.TUNTAP_MODE_TAP)},
	{name: "wireguard", build: pairWireGuard, isBare: true},
	{name: "gre", build: stacked("link add dev0 type gre" + endpoints), isBare: true},
	{name: "multipoint gre", build: multipointGRE, isBare: true},
	{name: "ipip", build: stacked("link add dev0 type ipip" + endpoints), isBare: true},
	{name: "vxlan", build: stacked(vxlan)},
	{
		name: "xfrm", build: stacked("link add dev0 type xfrm dev eth0 if_id 7;" + tunnelIPsec(" if_id 7", "")),
		isBare: true, whyPoliced: "would escape IPsec's checks",
	},
	{
		name: "with XDP", build: attachXDP,
		// Its program passes every packet, so the note is all that there is to see.
		ingress: outcome{gap: "an XDP program runs first on dev0"},
	},
}

const vxlan = "link add dev0 type vxlan id 7 dstport 4789" + endpoints

// tunnelIPsec protects 10.9.0.0/24. Both arguments are more words for ip: for states and policies
// alike, and for states alone.
func tunnelIPsec(ofBoth, ofStates string) (commands string) {
	for _, way := range []struct{ from, to, name string }{{"ME", "YOU", "out"}, {"YOU", "ME", "in"}} {
		tunnel := " src 10.0.1." + way.from + " dst 10.0.1." + way.to + " proto esp"
		commands += "xfrm state add" + tunnel + " spi 0x10" + way.from + " mode tunnel enc ecb(cipher_null) \"\"" + ofStates + ofBoth + ";" +
			"xfrm policy add src 10.9.0." + way.from + " dst 10.9.0." + way.to + " dir " + way.name + ofBoth + " tmpl" + tunnel + " mode tunnel;"
	}
	return commands
}

func switchPorts(s *site) {
	s.ip(s.host.Namespace, "link add dev0 type bridge;link set in0 master dev0;link set out0 master dev0;link set dev0 up")
	s.ip(s.local.Namespace, "addr add 10.9.0.1/24 dev eth0")
	s.ip(s.remote.Namespace, "addr add 10.9.0.2/24 dev eth0")
	s.useInner()
}

func offloadPorts(s *site) {
	s.ip(s.host.Namespace, "link add dev0 type bridge;addr flush out0;link set out0 master dev0;addr add 10.0.2.1/24 dev dev0;link set dev0 up")
	s.run(s.host.Namespace, `table ip t {
		flowtable fast { hook ingress priority 0; devices = { in0, out0 }; }
		chain forward { type filter hook forward priority 0; ip protocol udp flow add @fast; }
	}
	`, "nft", "-f", "-")
}

func routedIPVLAN(mode string) func(*site) {
	return func(s *site) {
		s.stack("link add dev0 link eth0 type ipvlan mode " + mode)
		s.mirror("route add 10.9.0.YOU via 10.0.1.YOU dev eth0 table 7;rule add oif eth0 table 7")
	}
}

func joinVRF(s *site) {
	s.ip(s.host.Namespace, "link add dev0 type vrf table 7;link set dev0 up;link set in0 master dev0;link set out0 master dev0")
}

func multipointGRE(s *site) {
	s.stack("link add dev0 type gre local 10.0.1.ME key 7")
	s.mirror("neigh add 10.9.0.YOU lladdr 10.0.1.YOU dev dev0")
}

func openTuntap(s *site, ns *lab.Namespace, mode netlink.TuntapMode, flags netlink.TuntapFlag) *os.File {
	device := &netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: "dev0"}, Mode: mode, Flags: flags | netlink.TUNTAP_NO_PI, Queues: 1}
	require.NoError(s.t, ns.Do(func() error { return netlink.LinkAdd(device) }))
	s.t.Cleanup(func() { _ = device.Fds[0].Close() })
	return device.Fds[0]
}

// relayed copies packets between two devices, as a VPN or a virtual machine would.
func relayed(mode netlink.TuntapMode) func(*site) {
	return func(s *site) {
		near, far := openTuntap(s, s.host.Namespace, mode, 0), openTuntap(s, s.remote.Namespace, mode, 0)
		s.stack("")
		relay := func(to io.Writer, from io.Reader) {
			packet := make([]byte, 2048)
			for n, err := from.Read(packet); err == nil; n, err = from.Read(packet) {
				_, _ = to.Write(packet[:n]) // a lost packet shows in the test
			}
		}
		go relay(near, far)
		go relay(far, near)
	}
}

func pairWireGuard(s *site) {
	const port = 51820
	outer := []*lab.End{s.host, s.remote}
	s.stack("link add dev0 type wireguard")
	var keys [2]*ecdh.PrivateKey
	for i := range keys {
		key, err := ecdh.X25519().GenerateKey(rand.Reader)
		require.NoError(s.t, err)
		keys[i] = key
	}
	for i, end := range outer {
		require.NoError(s.t, end.Do(func() error {
			return setWireGuard(keys[i], keys[1-i].PublicKey(), netip.AddrPortFrom(outer[1-i].IPv4, port))
		}))
	}
}

// setWireGuard gives dev0 one peer, which may use any address, and listens on the peer's port.
func setWireGuard(key *ecdh.PrivateKey, peerKey *ecdh.PublicKey, endpoint netip.AddrPort) error {
	family, err := netlink.GenlFamilyGet(unix.WG_GENL_NAME)
	if err != nil {
		return err
	}
	peers := nl.NewRtAttr(unix.WGDEVICE_A_PEERS|unix.NLA_F_NESTED, nil)
	peer := peers.AddRtAttr(unix.NLA_F_NESTED, nil)
	peer.AddRtAttr(unix.WGPEER_A_PUBLIC_KEY, peerKey.Bytes())
	peer.AddRtAttr(unix.WGPEER_A_ENDPOINT, slices.Concat(
		nl.Uint16Attr(unix.AF_INET), binary.BigEndian.AppendUint16(nil, endpoint.Port()), endpoint.Addr().AsSlice(), make([]byte, 8)))
	allowed := peer.AddRtAttr(unix.WGPEER_A_ALLOWEDIPS|unix.NLA_F_NESTED, nil).AddRtAttr(unix.NLA_F_NESTED, nil)
	allowed.AddRtAttr(unix.WGALLOWEDIP_A_FAMILY, nl.Uint16Attr(unix.AF_INET))
	allowed.AddRtAttr(unix.WGALLOWEDIP_A_IPADDR, make([]byte, 4))
	allowed.AddRtAttr(unix.WGALLOWEDIP_A_CIDR_MASK, []byte{0})

	request := nl.NewNetlinkRequest(int(family.ID), unix.NLM_F_ACK)
	request.AddData(&nl.Genlmsg{Command: unix.WG_CMD_SET_DEVICE, Version: unix.WG_GENL_VERSION})
	request.AddData(nl.NewRtAttr(unix.WGDEVICE_A_IFNAME, nl.ZeroTerminated("dev0")))
	request.AddData(nl.NewRtAttr(unix.WGDEVICE_A_PRIVATE_KEY, key.Bytes()))
	request.AddData(nl.NewRtAttr(unix.WGDEVICE_A_LISTEN_PORT, nl.Uint16Attr(endpoint.Port())))
	request.AddData(peers)
	_, err = request.Execute(unix.NETLINK_GENERIC, 0)
	return err
}

func attachXDP(s *site) {
	const pass = 2
	s.stack("link add dev0 link eth0 type macvlan")
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.XDP, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, pass), asm.Return()}})
	require.NoError(s.t, err)
	defer program.Close()
	link, err := s.host.Netlink.LinkByName("dev0")
	require.NoError(s.t, err)
	require.NoError(s.t, s.host.Do(func() error { return netlink.LinkSetXdpFd(link, program.FD()) }))
}
