package replay

import (
	"math/bits"
	"net/netip"

	"golang.org/x/sys/unix"
)

const (
	ipv4Header, ipv4LengthAt, ipv4FragmentAt, ipv4ProtoAt, ipv4SrcAt = 20, 2, 6, 9, 12
	ipv4FragmentBits                                                 = 0x3fff
	ipv6Header, ipv6LengthAt, ipv6ProtoAt, ipv6SrcAt                 = 40, 4, 6, 8
	udpHeader, portsLength, tcpOffsetAt                              = 8, 4, 12

	greHeader, greOptionBits        = 4, 0xb0 // checksum, key and sequence number
	vxlanHeader, geneveOptionsWords = 8, 0x3f
)

// headers is what replay itself must know of a frame: enough to choose it and to segment it.
type headers struct {
	src, dst netip.Addr
	// ipAt is where the IP header starts, and payloadAt where the data of a whole TCP or UDP
	// packet does, inside a tunnel too. Any other packet's payloadAt is zero.
	ipAt, payloadAt int
	// needed is how many bytes must have been captured to tell the flow and the segments.
	needed int
}

func outerPacket(f frame) ipPacket {
	data := padded(f.data)
	if f.hasEthernet {
		return parseIP(data, layer{data.wordAt(etherTypeAt), ethernetHeader}.network(data))
	}
	return parseIP(data, ipLayer(data, 0))
}

// withoutTrailer cuts off what a tap or a load balancer has put after the IP packet, but not
// Ethernet's padding. An offloaded packet may not say how long it is, and stays whole.
func withoutTrailer(f frame) frame {
	const shortestFrame, longestIP = 60, 1<<16 - 1
	p := outerPacket(f)
	if p.src.IsValid() && p.end >= max(p.transportAt+1, p.payloadAt) && f.length-p.ipAt <= longestIP {
		if f.hasEthernet {
			p.end = max(p.end, shortestFrame)
		}
		f.length = min(f.length, p.end)
		f.data = f.data[:min(len(f.data), f.length)]
	}
	return f
}

func parseHeaders(f frame) headers {
	data, outer := padded(f.data), outerPacket(f)
	h := outer.headers
	// Only a tunnel has an IP header at that place whose packet ends where the frame does.
	if inner := parseIP(data, outer.tunnelled(data).network(data)); inner.end == f.length && inner.payloadAt != 0 {
		h.payloadAt = inner.payloadAt
	}
	return h
}

type ipPacket struct {
	headers
	proto            int // zero for a fragment
	transportAt, end int
}

func parseIP(data padded, network layer) ipPacket {
	at := network.at
	p := ipPacket{headers: headers{ipAt: at, needed: at}}
	switch ip := data.from(at); network.etherType {
	case unix.ETH_P_IP:
		p.src, p.dst = addresses(ip.from(ipv4SrcAt), 4)
		p.needed, p.end, at = at+ipv4Header, at+ip.wordAt(ipv4LengthAt), at+ip.byteAt(0)&0xf*4
		if ip.wordAt(ipv4FragmentAt)&ipv4FragmentBits == 0 {
			p.proto = ip.byteAt(ipv4ProtoAt)
		}
	case unix.ETH_P_IPV6:
		p.src, p.dst = addresses(ip.from(ipv6SrcAt), 16)
		at += ipv6Header
		p.needed, p.end, p.proto = at, at+ip.wordAt(ipv6LengthAt), ip.byteAt(ipv6ProtoAt)
		for at < len(data) && (p.proto == unix.IPPROTO_HOPOPTS || p.proto == unix.IPPROTO_ROUTING || p.proto == unix.IPPROTO_DSTOPTS) {
			p.proto, at = data.byteAt(at), at+8+8*data.byteAt(at+1)
		}
	}
	switch p.transportAt = at; p.proto {
	case unix.IPPROTO_TCP:
		p.needed, p.payloadAt = at+tcpOffsetAt+1, at+data.byteAt(at+tcpOffsetAt)>>4*4
	case unix.IPPROTO_UDP:
		p.needed, p.payloadAt = at+portsLength, at+udpHeader
	}
	return p
}

// tunnelled returns what the packet carries if it is IP in IP, GRE, Geneve or VXLAN. It takes any
// UDP packet for one of the last two, as their ports can be chosen freely.
func (p ipPacket) tunnelled(data padded) layer {
	var inner layer
	switch at := p.transportAt; p.proto {
	case unix.IPPROTO_IPIP, unix.IPPROTO_IPV6:
		inner = ipLayer(data, at)
	case unix.IPPROTO_GRE:
		inner = layer{data.wordAt(at + 2), at + greHeader + 4*bits.OnesCount(uint(data.byteAt(at)&greOptionBits))}
	case unix.IPPROTO_UDP:
		inner = layer{unix.ETH_P_TEB, p.payloadAt + vxlanHeader}
		if isGeneve := data.wordAt(p.payloadAt+2) == unix.ETH_P_TEB; isGeneve {
			inner.at += 4 * (data.byteAt(p.payloadAt) & geneveOptionsWords)
		}
	}
	if inner.etherType == unix.ETH_P_TEB {
		return layer{data.wordAt(inner.at + etherTypeAt), inner.at + ethernetHeader}
	}
	return inner
}

func addresses(pair []byte, size int) (src, dst netip.Addr) {
	if len(pair) >= 2*size {
		src, _ = netip.AddrFromSlice(pair[:size])
		dst, _ = netip.AddrFromSlice(pair[size : 2*size])
	}
	return src, dst
}

// segment works out how a frame of this length goes on the wire. One that is too long for the MTU
// was offloaded, and segmentSize is then the payload of each of its segments; otherwise it is zero.
func (h headers) segment(length, mtu int) (segmentSize, segments, wireBytes int) {
	segmentSize = h.ipAt + mtu - h.payloadAt
	if h.payloadAt == 0 || segmentSize <= 0 || length <= h.ipAt+mtu {
		return 0, 1, length
	}
	segments = (length - h.payloadAt + segmentSize - 1) / segmentSize
	return segmentSize, segments, length + (segments-1)*h.payloadAt
}
