package maps_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/maps"
)

var (
	label, lastLabel = []byte{0, 1, 0, 64}, []byte{0, 2, 1, 64}
	snap             = []byte{0xaa, 0xaa, 3, 0, 0, 0}
)

func ipOf(key maps.FlowKey) []byte { return frameOf(key)[ethernetHeader:] }

func inPPPoE(parts ...[]byte) []byte {
	return ethernet(unix.ETH_P_PPP_SES, []byte{0x11, 0, 0, 1, 0, 0}, slices.Concat(parts...))
}

func inLLC(parts ...[]byte) []byte { return ethernet(100, parts...) }

func wrappedSamples() []sample {
	named := func(etherType uint16) maps.FlowKey { return maps.FlowKey{EtherType: etherType} }
	return []sample{
		{"pppoe", inPPPoE(be16(0x21), ipOf(udp4)), udp4},
		{"pppoe, compressed, in a vlan", tagged(unix.ETH_P_8021Q, inPPPoE([]byte{0x57}, ipOf(tcp6))), tcp6},
		{"mpls in pppoe", inPPPoE(be16(0x281), lastLabel, ipOf(tcp4)), tcp4},
		{"compressed data in pppoe", inPPPoE(be16(0xfd), ipOf(udp4)), named(unix.ETH_P_PPP_SES)},
		{"mpls", ethernet(unix.ETH_P_MPLS_MC, lastLabel, ipOf(udp6)), udp6},
		{"ten labels in a vlan", tagged(unix.ETH_P_8021Q, ethernet(unix.ETH_P_MPLS_UC, bytes.Repeat(label, 9), lastLabel, ipOf(udp4))), udp4},
		{"endless labels", ethernet(unix.ETH_P_MPLS_UC, bytes.Repeat(label, 100)), named(unix.ETH_P_MPLS_UC)},
		{"pseudowire", ethernet(unix.ETH_P_MPLS_UC, lastLabel, make([]byte, 4), frameOf(udp4)), named(unix.ETH_P_MPLS_UC)},
		{"snap", inLLC(snap, be16(unix.ETH_P_IP), ipOf(tcp4)), tcp4},
		{"snap in a vlan", tagged(unix.ETH_P_8021Q, inLLC(snap, be16(unix.ETH_P_IPV6), ipOf(udp6))), udp6},
		{"llc", inLLC([]byte{0xe0, 0xe0, 3}), named(unix.ETH_P_802_2)},
		{"llc of another length", ethernet(200, []byte{0xe0, 0xe0, 3}), named(unix.ETH_P_802_2)},
	}
}

func TestALinksOwnMessagesPassAnEmptyBucket(t *testing.T) {
	r := newRig(t, "mode: police, rate: 1pps")
	r.drain(frameOf(udp4), 1000)
	for name, frame := range map[string][]byte{
		"LACP": ethernet(unix.ETH_P_SLOW), "LLDP": ethernet(unix.ETH_P_LLDP), "802.1X": ethernet(unix.ETH_P_PAE),
		"CFM": tagged(unix.ETH_P_8021Q, ethernet(unix.ETH_P_CFM)), "PPPoE discovery": ethernet(unix.ETH_P_PPP_DISC),
		"LCP echo": inPPPoE(be16(0xc021)), "IPCP in a VLAN": tagged(unix.ETH_P_8021Q, inPPPoE(be16(0x8021))),
		"neighbour discovery in PPPoE": inPPPoE(be16(0x57), solicitation[ethernetHeader:]),
		"spanning tree":                inLLC([]byte{0x42, 0x42, 3}), "IS-IS": inLLC([]byte{0xfe, 0xfe, 3}),
		"PVST": inLLC(snap[:5], []byte{0x0c, 0x01, 0x0b}), "ARP in SNAP": inLLC(snap, arp[ethernetHeader-2:]),
	} {
		assert.True(t, r.passes(frame, 124), name)
	}
	for _, s := range wrappedSamples() {
		assert.False(t, r.passes(s.frame, 124), s.name)
	}
}

// The kernel cannot set the mark there, so counting one would leave the sender with no signal.
func TestECNIsNotMarkedBehindPPPoE(t *testing.T) {
	r := newRig(t, "mode: shape, rate: 8mbit")
	standingBacklog(r, inPPPoE(be16(0x21), ecnCapable(tcp4)[ethernetHeader:]), 350*time.Millisecond)
	assert.Zero(t, r.total().Marked)
	r.now += time.Minute
	standingBacklog(r, tagged(unix.ETH_P_8021Q, ecnCapable(tcp4)), 350*time.Millisecond)
	assert.Positive(t, r.total().Marked)
}

func TestOffloadedPacketsInTunnelsRepeatBothHeaders(t *testing.T) {
	const size = 1300
	vxlan, geneve := []byte{8, 0, 0, 0, 0, 0, 1, 0}, []byte{2, 0, 0x65, 0x58, 15: 0}
	gre := frameOf(withProto(udp4, unix.IPPROTO_GRE))[:ethernetHeader+20]
	innerLink := func(key maps.FlowKey) []byte { return frameOf(key)[:ethernetHeader] }
	r := newRig(t, onlyCounts)
	count := func(frame []byte, payload int) maps.Count {
		before := r.total().Passed
		r.run(maps.Packet{Frame: frame, Length: uint32(len(frame) + payload), SegmentSize: size})
		after := r.total().Passed
		return maps.Count{Packets: after.Packets - before.Packets, Bytes: after.Bytes - before.Bytes}
	}
	for name, c := range map[string]struct {
		outer []byte
		inner maps.FlowKey
	}{
		"vxlan":           {slices.Concat(frameOf(udp4), vxlan, innerLink(tcp4)), tcp4},
		"vlan in vxlan":   {slices.Concat(frameOf(udp6), vxlan, tagged(unix.ETH_P_8021Q, innerLink(udp6))), udp6},
		"geneve":          {slices.Concat(frameOf(udp4), geneve, innerLink(tcp6)), tcp6},
		"gre with a key":  {slices.Concat(gre, []byte{0xa0, 0, 8, 0, 11: 0}), tcp4},
		"ethernet in gre": {slices.Concat(gre, []byte{0, 0, 0x65, 0x58}, innerLink(tcp4)), tcp4},
		"ipv4 in ipv6":    {ethernet(unix.ETH_P_IPV6, ipv6(udp6, unix.IPPROTO_IPIP)), tcp4},
		"ipv6 in ipv4":    {ethernet(unix.ETH_P_IP, ipv4(withProto(udp4, unix.IPPROTO_IPV6), 0, 0, nil)), tcp6},
	} {
		for _, segments := range []int{40, 100} { // the last is BIG TCP, which claims no length
			inner := ipOf(c.inner)
			if length := len(inner) + segments*size; length < 1<<16 && c.inner.Src.Is4() {
				binary.BigEndian.PutUint16(inner[2:], uint16(length))
			} else if length < 1<<16 {
				binary.BigEndian.PutUint16(inner[4:], uint16(length-40))
			}
			frame := slices.Concat(c.outer, inner)
			assert.Equal(t, countOf(segments, len(frame)+size), count(frame, segments*size), name)
		}
	}
	lookalike := slices.Concat(frameOf(udp4), vxlan, frameOf(tcp4))
	extra := len(lookalike) - len(frameOf(udp4))
	assert.Equal(t, countOf(10, len(frameOf(udp4))+size), count(lookalike, 10*size-extra), "UDP whose data is not one whole packet")
}
