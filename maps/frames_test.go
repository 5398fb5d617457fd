package maps_test

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// The frames here end after their headers: a Packet's Length stands for the rest.

const ethernetHeader = 14

var (
	udp4 = keyOf(unix.IPPROTO_UDP, "10.0.0.1:1000", "10.0.0.2:2000")
	udp6 = keyOf(unix.IPPROTO_UDP, "[fd00::1]:1000", "[fd00::2]:2000")
	tcp4 = keyOf(unix.IPPROTO_TCP, "10.0.0.1:1000", "10.0.0.2:2000")
	tcp6 = keyOf(unix.IPPROTO_TCP, "[fd00::1]:1000", "[fd00::2]:2000")

	arp          = ethernet(unix.ETH_P_ARP, make([]byte, 28))
	solicitation = icmp6(135, 255)
)

func keyOf(proto policy.Proto, source, destination string) maps.FlowKey {
	src, dst := netip.MustParseAddrPort(source), netip.MustParseAddrPort(destination)
	return maps.FlowKey{Src: src.Addr(), Dst: dst.Addr(), Sport: src.Port(), Dport: dst.Port(), Proto: proto, HasPorts: true}
}

func withoutPorts(key maps.FlowKey) maps.FlowKey {
	return maps.FlowKey{Src: key.Src, Dst: key.Dst, Proto: key.Proto}
}

func withPorts(key maps.FlowKey, sport, dport int) maps.FlowKey {
	key.Sport, key.Dport = uint16(sport), uint16(dport)
	return key
}

func toPort(dport int) []byte { return frameOf(withPorts(udp4, 1000, dport)) }

// newFlow returns a frame of flow number n.
func newFlow(n int) []byte {
	key, source := udp4, lab.ForgedSource(n, false)
	key.Src, key.Sport = source.Addr(), source.Port()
	return frameOf(key)
}

func be16(value uint16) []byte { return binary.BigEndian.AppendUint16(nil, value) }

func ethernet(etherType uint16, payload ...[]byte) []byte {
	return slices.Concat([]byte{2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1}, be16(etherType), slices.Concat(payload...))
}

// ipv4 leaves the total length at zero, as BIG TCP does.
func ipv4(key maps.FlowKey, id, fragment uint16, options []byte) []byte {
	return slices.Concat([]byte{0x45 + byte(len(options)/4), 0, 0, 0}, be16(id), be16(fragment),
		[]byte{64, byte(key.Proto), 0, 0}, key.Src.AsSlice(), key.Dst.AsSlice(), options)
}

func ipv6(key maps.FlowKey, next policy.Proto) []byte {
	return slices.Concat([]byte{0x60, 0, 0, 0, 0, 0, byte(next), 64}, key.Src.AsSlice(), key.Dst.AsSlice())
}

// extension is an IPv6 extension header of a multiple of 8 bytes.
func extension(next policy.Proto, length int) []byte {
	return append([]byte{byte(next), byte(length/8 - 1)}, make([]byte, length-2)...)
}

// transport is a TCP header of 32 bytes, or 8 bytes of any other protocol.
func transport(key maps.FlowKey) []byte {
	header := slices.Concat(be16(key.Sport), be16(key.Dport), make([]byte, 28))
	if key.Proto != unix.IPPROTO_TCP {
		return header[:8]
	}
	header[12] = 8 << 4
	return header
}

func frameOf(key maps.FlowKey) []byte {
	switch {
	case key.Src.Is4():
		return ethernet(unix.ETH_P_IP, ipv4(key, 0, 0, nil), transport(key))
	case key.Src.Is6():
		return ethernet(unix.ETH_P_IPV6, ipv6(key, key.Proto), transport(key))
	default:
		return ethernet(key.EtherType)
	}
}

func icmp6(kind, hopLimit byte) []byte {
	header := ipv6(udp6, unix.IPPROTO_ICMPV6)
	header[7] = hopLimit
	return ethernet(unix.ETH_P_IPV6, header, []byte{kind, 7: 0})
}

// tagged puts a VLAN tag before any that the frame has.
func tagged(etherType uint16, frame []byte) []byte {
	return ethernet(etherType, be16(7), frame[ethernetHeader-2:])
}

func ecnCapable(key maps.FlowKey) []byte {
	frame := frameOf(key)
	if frame[ethernetHeader+1] = 0x02; key.Src.Is6() {
		frame[ethernetHeader+1] = 0x20
	}
	return frame
}
