package lab

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"
)

// Frames describes raw Ethernet frames for a packet socket. Unlike a UDP socket,
// it is not slowed down by a queue that holds its packets.
type Frames struct {
	// Frame returns frame number n, counted from 0.
	Frame func(n int) []byte
	// Count is the number of frames; zero is until the context ends.
	Count int
	// PerSecond is the pace in frames; zero is flat out.
	PerSecond float64
	// BypassQdisc skips the interface's qdisc and its tc egress programs.
	BypassQdisc bool
}

// Send returns the number of frames offered, dropped ones included.
func (f Frames) Send(ctx context.Context, from *End) (int, error) {
	socket, err := from.socket(unix.AF_PACKET, unix.SOCK_RAW, 0, func(fd int) error {
		err := errors.Join(
			limitBlocking(fd),
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 1<<29),
			unix.Bind(fd, &unix.SockaddrLinklayer{Ifindex: from.Index}))
		if f.BypassQdisc {
			err = errors.Join(err, unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS, 1))
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	p := pump{
		sockets: []*os.File{socket}, count: f.Count, perSecond: f.PerSecond,
		packet: func(n, _ int) []byte { return f.Frame(n) },
	}
	return p.run(ctx)
}

// UDPFrame builds a frame from this end to its peer that carries one UDP datagram.
func (e *End) UDPFrame(source, destination netip.AddrPort, payload []byte) []byte {
	src, dst := net.IP(source.Addr().AsSlice()), net.IP(destination.Addr().AsSlice())
	ethernet := &layers.Ethernet{SrcMAC: e.MAC, DstMAC: e.Peer.MAC, EthernetType: layers.EthernetTypeIPv4}
	var ip interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	} = &layers.IPv4{Version: 4, TTL: 64, Protocol: layers.IPProtocolUDP, SrcIP: src, DstIP: dst}
	if destination.Addr().Is6() {
		ethernet.EthernetType = layers.EthernetTypeIPv6
		ip = &layers.IPv6{Version: 6, HopLimit: 64, NextHeader: layers.IPProtocolUDP, SrcIP: src, DstIP: dst}
	}
	udp := &layers.UDP{SrcPort: layers.UDPPort(source.Port()), DstPort: layers.UDPPort(destination.Port())}
	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	err := errors.Join(
		udp.SetNetworkLayerForChecksum(ip),
		gopacket.SerializeLayers(buffer, options, ethernet, ip, udp, gopacket.Payload(payload)))
	if err != nil {
		panic(err) // The caller mixed address families.
	}
	return buffer.Bytes()
}

// ForgedSource gives flow number n a source of its own, in 198.18.0.0/16 or
// fd18::/16, with 250 ports to each address.
func ForgedSource(n int, ipv6 bool) netip.AddrPort {
	host, port := n/250, uint16(20000+n%250)
	if ipv6 {
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte{0: 0xfd, 1: 0x18, 14: byte(host >> 8), 15: byte(host)}), port)
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18, byte(host >> 8), byte(host)}), port)
}
