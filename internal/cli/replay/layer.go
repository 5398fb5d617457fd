package replay

import "golang.org/x/sys/unix"

// This file and headers.go find the same headers as the program does, in bpf/link.h and bpf/tunnel.h.

const (
	ethernetHeader, etherTypeAt, vlanTag = 14, 12, 4
	pppoeHeader, pppoeCodeAt             = 6, 1
	mplsLabel, snapHeader                = 4, 8
	mostWrappers                         = 12

	pppIPv4, pppIPv6, pppMPLS, pppMPLSMulticast, pppFirstControl = 0x21, 0x57, 0x281, 0x283, 0x8000
	// pppControl stands in the place of an EtherType for PPP's own protocols.
	pppControl = -1
)

// A layer is where a header starts in a packet, and the EtherType that says what it is.
type layer struct{ etherType, at int }

func (l layer) isIP() bool { return l.etherType == unix.ETH_P_IP || l.etherType == unix.ETH_P_IPV6 }

func isVLAN(etherType int) bool {
	return etherType == unix.ETH_P_8021Q || etherType == unix.ETH_P_8021AD
}

// network returns the layer behind all VLAN tags, PPPoE, MPLS labels and LLC/SNAP.
func (l layer) network(data padded) layer {
	for n := 0; n < mostWrappers && !l.isIP(); n++ {
		l = l.inner(data)
	}
	return l
}

// inner returns the layer that this one wraps, or this one if it is no wrapper.
func (l layer) inner(data padded) layer {
	header := data.from(l.at)
	switch {
	case isVLAN(l.etherType):
		return layer{header.wordAt(2), l.at + vlanTag}
	case l.etherType == unix.ETH_P_PPP_SES:
		return pppLayer(data, l.at+pppoeHeader)
	case l.etherType == unix.ETH_P_MPLS_UC || l.etherType == unix.ETH_P_MPLS_MC:
		if isLast := header.byteAt(2)&1 != 0; isLast {
			return ipLayer(data, l.at+mplsLabel)
		}
		return layer{l.etherType, l.at + mplsLabel}
	case l.etherType > 0 && l.etherType < unix.ETH_P_802_3_MIN: // a length, so LLC follows
		if header.wordAt(0) == 0xaaaa && header.wordAt(2) == 0x0300 && header.wordAt(4) == 0 {
			return layer{header.wordAt(6), l.at + snapHeader}
		}
	}
	return l
}

// ipLayer is for a packet that only its own version field names.
func ipLayer(data padded, at int) layer {
	switch data.byteAt(at) >> 4 {
	case 4:
		return layer{unix.ETH_P_IP, at}
	case 6:
		return layer{unix.ETH_P_IPV6, at}
	}
	return layer{0, at}
}

// pppLayer reads PPP's protocol field, which is compressed to one byte if that byte is odd.
func pppLayer(data padded, at int) layer {
	protocol, payloadAt := data.wordAt(at), at+2
	if data.byteAt(at)&1 != 0 {
		protocol, payloadAt = data.byteAt(at), at+1
	}
	switch {
	case protocol == pppIPv4:
		return layer{unix.ETH_P_IP, payloadAt}
	case protocol == pppIPv6:
		return layer{unix.ETH_P_IPV6, payloadAt}
	case protocol == pppMPLS || protocol == pppMPLSMulticast:
		return layer{unix.ETH_P_MPLS_UC, payloadAt}
	case protocol >= pppFirstControl:
		return layer{pppControl, payloadAt}
	}
	return layer{0, payloadAt}
}
