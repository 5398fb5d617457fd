package lab

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// sequenceSize is the number at the start of each datagram, which a Sink reads.
const sequenceSize = 8

// UDP describes a stream of numbered datagrams. The zero value is one flow of
// 1,000-byte frames, flat out, until the context ends.
type UDP struct {
	// Size is each datagram's size on the wire, from 50 (IPv4) or 70 (IPv6) bytes.
	Size int
	// Count is the number of datagrams, of all flows together.
	Count int
	// Rate is the offered wire rate in bits a second, of all flows together.
	Rate float64
	// Flows is the number of sockets, which take turns.
	Flows int
	// Source replaces the end's first address. SourcePort is the first flow's
	// port and the others follow it; the kernel chooses them when it is zero.
	Source     netip.Addr
	SourcePort uint16
	Mark       uint32
	DSCP       uint8
	// ECN sends the datagrams as ECN-capable.
	ECN bool
	// OnePacketFlows sends raw frames, each from a new ForgedSource. Only Size,
	// Count and Rate apply then.
	OnePacketFlows bool
}

// Send blocks until Count datagrams are sent or ctx ends, which is no error. It
// returns how many it offered, dropped ones included. Nothing need listen at to.
func (u UDP) Send(ctx context.Context, from *End, to netip.AddrPort) (int, error) {
	size := cmp.Or(u.Size, 1000)
	length := size - ethernetHeader - ipHeader(to.Addr()) - udpHeader
	if length < sequenceSize {
		return 0, fmt.Errorf("a frame of %d bytes has no room for a sequence number", size)
	}
	payloads := make([]byte, batchSize*length)
	p := pump{
		destination: rawSockaddr(to), count: u.Count, perSecond: u.Rate / float64(8*size),
		packet: func(n, slot int) []byte {
			payload := payloads[slot*length:][:length]
			binary.BigEndian.PutUint64(payload, uint64(n))
			return payload
		},
	}
	if u.OnePacketFlows {
		frame := func(n int) []byte { return from.UDPFrame(ForgedSource(n, to.Addr().Is6()), to, p.packet(n, 0)) }
		return Frames{Frame: frame, Count: u.Count, PerSecond: p.perSecond}.Send(ctx, from)
	}
	for flow := range max(u.Flows, 1) {
		socket, err := u.open(from, cmp.Or(u.Source, from.Addr(to.Addr().Is6())), flow)
		if err != nil {
			p.close()
			return 0, err
		}
		p.sockets = append(p.sockets, socket)
	}
	return p.run(ctx)
}

// open leaves the socket unconnected, so that ICMP errors do not stop it.
func (u UDP) open(from *End, source netip.Addr, flow int) (*os.File, error) {
	port, reuses := u.SourcePort, 0
	if port != 0 {
		// A child that is being started may still hold the last socket with this port.
		port, reuses = port+uint16(flow), 1
	}
	return from.socket(family(source), unix.SOCK_DGRAM, 0, func(fd int) error {
		err := errors.Join(
			limitBlocking(fd),
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, int(u.Mark)),
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, reuses),
			unix.Bind(fd, sockaddr(source, port)))
		const ect0 = 2
		class := int(u.DSCP) << 2
		if u.ECN {
			class |= ect0
		}
		if source.Is6() {
			return errors.Join(err, unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_TCLASS, class))
		}
		return errors.Join(err, unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TOS, class))
	})
}

// rawSockaddr lays out a struct sockaddr_in or sockaddr_in6.
func rawSockaddr(to netip.AddrPort) []byte {
	raw := make([]byte, unix.SizeofSockaddrInet6)
	binary.NativeEndian.PutUint16(raw, uint16(family(to.Addr())))
	binary.BigEndian.PutUint16(raw[2:], to.Port())
	if to.Addr().Is6() {
		copy(raw[8:], to.Addr().AsSlice())
	} else {
		copy(raw[4:], to.Addr().AsSlice())
	}
	return raw
}
