package replay

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

const (
	ipv4Header, ipv4FragmentAt, ipv4ProtoAt, ipv4SrcAt = 20, 6, 9, 12
	ipv4FragmentBits                                   = 0x3fff
	ipv6Header, ipv6ProtoAt, ipv6SrcAt                 = 40, 6, 8
	udpHeader, portsLength, tcpOffsetAt                = 8, 4, 12
)

// headers is what replay itself must know of a frame: enough to choose it and to segment it.
type headers struct {
	src, dst netip.Addr
	// ipAt is where the IP header starts, and payloadAt where the data of a whole TCP or UDP
	// packet does. Any other packet's payloadAt is zero.
	ipAt, payloadAt int
	// needed is how many bytes must have been captured to tell the flow and the segments.
	needed int
}

func parseHeaders(f frame) headers {
	data := padded(f.data)
	version, ipAt := ipVersion(data, f.hasEthernet)
	h, proto, at := headers{ipAt: ipAt, needed: ipAt}, 0, 0
	switch ip := data.from(ipAt); version {
	case 4:
		h.src, h.dst = addresses(ip.from(ipv4SrcAt), 4)
		h.needed, at = ipAt+ipv4Header, ipAt+ip.byteAt(0)&0xf*4
		if ip.wordAt(ipv4FragmentAt)&ipv4FragmentBits == 0 {
			proto = ip.byteAt(ipv4ProtoAt)
		}
	case 6:
		h.src, h.dst = addresses(ip.from(ipv6SrcAt), 16)
		h.needed, at, proto = ipAt+ipv6Header, ipAt+ipv6Header, ip.byteAt(ipv6ProtoAt)
		for at < len(data) && (proto == unix.IPPROTO_HOPOPTS || proto == unix.IPPROTO_ROUTING || proto == unix.IPPROTO_DSTOPTS) {
			proto, at = data.byteAt(at), at+8+8*data.byteAt(at+1)
		}
	}
	switch proto {
	case unix.IPPROTO_TCP:
		h.needed, h.payloadAt = at+tcpOffsetAt+1, at+data.byteAt(at+tcpOffsetAt)>>4*4
	case unix.IPPROTO_UDP:
		h.needed, h.payloadAt = at+portsLength, at+udpHeader
	}
	return h
}

// ipVersion returns 4 or 6 for an IP packet, and where that starts.
func ipVersion(data padded, hasEthernet bool) (version, at int) {
	if !hasEthernet {
		return data.byteAt(0) >> 4, 0
	}
	for at = ethernetHeader; isVLAN(data.wordAt(at - 2)); {
		at += vlanTag
	}
	switch data.wordAt(at - 2) {
	case unix.ETH_P_IP:
		version = 4
	case unix.ETH_P_IPV6:
		version = 6
	}
	return version, at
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
