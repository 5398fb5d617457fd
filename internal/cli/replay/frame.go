package replay

import (
	"encoding/binary"

	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"
)

const (
	macLength = 6

	loopbackHeader = 4
	cooked2IndexAt = 4 // the first version does not record the interface
	// PPP may start with an address and a control byte. Cisco's HDLC has them before an EtherType.
	hdlcHeader, pppAddress, ciscoAddress, ciscoKeepAlive, ciscoDiscovery = 2, 0xff, 0x0f, 0x8035, 0x2000

	// The program reads only headers, and a shorter frame is quicker to hand over.
	longestHeaders = 512

	// Some programs write their system's number for raw IP, in place of the file format's.
	linkTypeSystemRaw, linkTypeOpenBSDRaw layers.LinkType = 12, 14
	// These record a packet's direction in its first byte. With pppd, that replaces the address.
	linkTypePPPD, linkTypePPPWithDirection, linkTypeCiscoWithDirection layers.LinkType = 166, 204, 205
)

// cooked says where the fields are in a Linux cooked header.
type cooked struct{ length, deviceAt, typeAt, directionAt, sourceAt int }

var (
	cooked1 = cooked{length: 16, deviceAt: 2, typeAt: 14, directionAt: 1, sourceAt: 6}
	cooked2 = cooked{length: 20, deviceAt: 8, typeAt: 0, directionAt: 10, sourceAt: 12}
)

// A frame is a packet as a limit on its device would meet it.
type frame struct {
	data        []byte // the start of it
	length      int
	hasEthernet bool
	direction   direction
	device      int
	isCooked    bool // so it lacks the destination's MAC address
	// isBelowDevice is set for a serial link's own messages, which never reach a limit.
	isBelowDevice bool
}

// padded reads as zero past its end, so that a record of any length can be parsed.
type padded []byte

func (p padded) byteAt(i int) int {
	if i >= len(p) {
		return 0
	}
	return int(p[i])
}

func (p padded) wordAt(i int) int { return p.byteAt(i)<<8 | p.byteAt(i+1) }

func (p padded) from(i int) padded { return p[min(i, len(p)):] }

func unknownLinkError(link layers.LinkType) error {
	return FormatError("has link type " + describeLink(link) +
		"; replay reads Ethernet, raw IP, loopback, PPP, Cisco HDLC and Linux cooked captures, such as those of `tcpdump -i any`")
}

// unwrap takes off what the capture has added, if it knows the link type. It may build the frame in buffer.
func unwrap(r record, buffer []byte) (f frame, isKnown bool) {
	data := padded(r.data[:min(len(r.data), longestHeaders)])
	switch r.link {
	case layers.LinkTypeEthernet:
		f = ethernetFrame(data, layer{data.wordAt(etherTypeAt), ethernetHeader}, r.length, buffer)
		copy(f.data[:etherTypeAt], data)
	case layers.LinkTypeRaw, layers.LinkTypeIPv4, layers.LinkTypeIPv6, linkTypeSystemRaw, linkTypeOpenBSDRaw:
		f = bareFrame(data, ipLayer(data, 0), r.length)
	case layers.LinkTypeNull, layers.LinkTypeLoop:
		// The header's number for IPv6 differs between systems, so the packet itself is asked.
		f = bareFrame(data, ipLayer(data, loopbackHeader), r.length)
	case layers.LinkTypePPP, layers.LinkTypePPP_HDLC, layers.LinkTypeC_HDLC:
		f = serialFrame(data, serialLayer(data, 0), r.length)
	case linkTypePPPWithDirection, linkTypeCiscoWithDirection:
		f = serialFrame(data, serialLayer(data, 1), r.length)
	case linkTypePPPD:
		f = serialFrame(data, pppLayer(data, hdlcHeader), r.length)
	case layers.LinkTypePPPEthernet:
		f = serialFrame(data, pppLayer(data, pppoeHeader), r.length)
		f.isBelowDevice = f.isBelowDevice || data.byteAt(pppoeCodeAt) != 0 // discovery
	case layers.LinkTypeLinuxSLL:
		return cooked1.frame(data, r.length, buffer), true
	case layers.LinkTypeLinuxSLL2:
		f = cooked2.frame(data, r.length, buffer)
		f.device = data.wordAt(cooked2IndexAt)<<16 | data.wordAt(cooked2IndexAt+2)
		return f, true
	default:
		return f, false
	}
	f.direction, f.device = r.direction, r.device
	return f, true
}

func (c cooked) frame(data padded, length int, buffer []byte) (f frame) {
	payload := layer{data.wordAt(c.typeAt), c.length}
	if device := data.wordAt(c.deviceAt); device == unix.ARPHRD_ETHER || device == unix.ARPHRD_LOOPBACK {
		f = ethernetFrame(data, payload, length, buffer)
		copy(f.data[macLength:etherTypeAt], data.from(c.sourceAt))
	} else {
		f = bareFrame(data, payload, length)
	}
	f.isCooked, f.direction = true, received
	if data.byteAt(c.directionAt) == unix.PACKET_OUTGOING {
		f.direction = sent
	}
	return f
}

// ethernetFrame leaves out the outer VLAN tag, which the kernel keeps beside a packet. The
// caller fills in the addresses.
func ethernetFrame(data padded, payload layer, length int, buffer []byte) frame {
	if isVLAN(payload.etherType) {
		payload = payload.inner(data)
	}
	start := binary.BigEndian.AppendUint16(append(buffer[:0], make([]byte, etherTypeAt)...), uint16(payload.etherType))
	return frame{data: append(start, data.from(payload.at)...), length: ethernetHeader + max(length-payload.at, 0), hasEthernet: true}
}

// bareFrame is for a device with no link header. Its data is the IP packet, behind any labels.
func bareFrame(data padded, payload layer, length int) frame {
	f := frame{length: max(length-payload.at, 0)}
	if network := payload.network(data); network.isIP() {
		f.data = data.from(network.at)
	}
	return f
}

func serialFrame(data padded, payload layer, length int) frame {
	f := bareFrame(data, payload, length)
	f.isBelowDevice = payload.etherType == pppControl || payload.etherType == ciscoKeepAlive || payload.etherType == ciscoDiscovery
	return f
}

// serialLayer tells PPP from Cisco's HDLC by the first byte, as one link type can hold either.
func serialLayer(data padded, at int) layer {
	switch address := data.byteAt(at); {
	case address == pppAddress:
		return pppLayer(data, at+hdlcHeader)
	case address&0x7f == ciscoAddress: // the top bit is for broadcast
		return layer{data.wordAt(at + hdlcHeader), at + hdlcHeader + 2}
	}
	return pppLayer(data, at)
}
