package replay

import (
	"encoding/binary"
	"fmt"

	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"
)

const (
	ethernetHeader, etherTypeAt, vlanTag = 14, 12, 4

	cookedHeader, cookedDeviceAt, cookedTypeAt, cookedDirectionAt     = 16, 2, 14, 1
	cooked2Header, cooked2DeviceAt, cooked2TypeAt, cooked2DirectionAt = 20, 8, 0, 10

	// The program reads only headers, and a shorter frame is quicker to hand over.
	longestHeaders = 512

	// Some programs write their system's number for raw IP, in place of the file format's.
	linkTypeSystemRaw layers.LinkType = 12
)

// A frame is a packet as a limit on its device would meet it.
type frame struct {
	data        []byte // the start of it
	length      int
	hasEthernet bool
	// Only a cooked capture tells which way a packet went.
	wasSent, wasReceived bool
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

// unwrap takes off what the capture has added. It may build the frame in buffer.
func unwrap(r record, buffer []byte) (frame, error) {
	data := padded(r.data[:min(len(r.data), longestHeaders)])
	switch r.link {
	case layers.LinkTypeEthernet:
		return ethernetFrame(data.wordAt(etherTypeAt), data.from(ethernetHeader), r.length-ethernetHeader, buffer), nil
	case layers.LinkTypeRaw, layers.LinkTypeIPv4, layers.LinkTypeIPv6, linkTypeSystemRaw:
		return frame{data: data, length: r.length}, nil
	case layers.LinkTypeLinuxSLL:
		return cookedFrame(data.wordAt(cookedDeviceAt), data.byteAt(cookedDirectionAt), data.wordAt(cookedTypeAt),
			data.from(cookedHeader), r.length-cookedHeader, buffer), nil
	case layers.LinkTypeLinuxSLL2:
		return cookedFrame(data.wordAt(cooked2DeviceAt), data.byteAt(cooked2DirectionAt), data.wordAt(cooked2TypeAt),
			data.from(cooked2Header), r.length-cooked2Header, buffer), nil
	}
	return frame{}, FormatError(fmt.Sprintf(
		"has link type %d (%[1]s); replay reads Ethernet, raw IP and Linux cooked captures, such as those of `tcpdump -i any`", r.link))
}

func cookedFrame(device, direction, etherType int, payload padded, length int, buffer []byte) frame {
	f := frame{data: payload, length: max(length, 0)}
	if device == unix.ARPHRD_ETHER || device == unix.ARPHRD_LOOPBACK {
		f = ethernetFrame(etherType, payload, length, buffer)
	}
	f.wasSent, f.wasReceived = direction == unix.PACKET_OUTGOING, direction != unix.PACKET_OUTGOING
	return f
}

// ethernetFrame leaves out the outer VLAN tag, which the kernel keeps beside a packet.
func ethernetFrame(etherType int, payload padded, length int, buffer []byte) frame {
	if isVLAN(etherType) {
		etherType, payload, length = payload.wordAt(vlanTag-2), payload.from(vlanTag), length-vlanTag
	}
	data := binary.BigEndian.AppendUint16(append(buffer[:0], make([]byte, etherTypeAt)...), uint16(etherType))
	return frame{data: append(data, payload...), length: ethernetHeader + max(length, 0), hasEthernet: true}
}

func isVLAN(etherType int) bool {
	return etherType == unix.ETH_P_8021Q || etherType == unix.ETH_P_8021AD
}
