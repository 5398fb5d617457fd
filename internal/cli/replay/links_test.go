package replay

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"github.com/gopacket/gopacket/layers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/maps"
)

// A carrier is all that comes before an IPv4 and an IPv6 packet on some link.
type carrier struct {
	name       string
	link       layers.LinkType
	ipv4, ipv6 string
	charged    int // how much of it, with an IPv4 packet
}

const macs = "\x02\x00\x00\x00\x00\x02\x02\x00\x00\x00\x00\x01"

var carriers = []carrier{
	{"PPPoE", layers.LinkTypeEthernet, macs + "\x88\x64\x11\x00\x00\x01\x03\xea\x00\x21", macs + "\x88\x64\x11\x00\x00\x01\x03\xe9\x57", 22},
	{
		"two labels in a VLAN", layers.LinkTypeEthernet,
		macs + "\x81\x00\x00\x07\x88\x47\x00\x01\x00\x40\x00\x02\x01\x40", macs + "\x88\x48\x00\x02\x01\x40", 22,
	},
	{"LLC/SNAP", layers.LinkTypeEthernet, macs + "\x03\xf0\xaa\xaa\x03\x00\x00\x00\x08\x00", macs + "\x03\xf0\xaa\xaa\x03\x00\x00\x00\x86\xdd", 22},
	{"BSD loopback", layers.LinkTypeNull, "\x02\x00\x00\x00", "\x1e\x00\x00\x00", 0},
	{"OpenBSD loopback", layers.LinkTypeLoop, "\x00\x00\x00\x02", "\x00\x00\x00\x18", 0},
	{"PPP", layers.LinkTypePPP, "\xff\x03\x00\x21", "\x00\x57", 0},
	{"compressed PPP", layers.LinkTypePPP, "\x21", "\xff\x03\x57", 0},
	{"PPP or Cisco in HDLC", layers.LinkTypePPP_HDLC, "\xff\x03\x00\x21", "\x8f\x00\x86\xdd", 0},
	{"PPP with its direction", linkTypePPPWithDirection, "\x01\xff\x03\x00\x21", "\x00\x00\x57", 0},
	{"pppd", linkTypePPPD, "\x01\x03\x00\x21", "\x00\x03\x00\x57", 0},
	{"PPPoE link", layers.LinkTypePPPEthernet, "\x11\x00\x00\x01\x00\x00\x00\x21", "\x11\x00\x00\x01\x00\x00\x00\x57", 0},
	{"Cisco HDLC", layers.LinkTypeC_HDLC, "\x0f\x00\x08\x00", "\x0f\x00\x86\xdd", 0},
	{"MPLS in Cisco HDLC", layers.LinkTypeC_HDLC, "\x0f\x00\x88\x47\x00\x01\x01\x40", "\x0f\x00\x88\x47\x00\x01\x01\x40", 4},
}

func (c carrier) records() []record {
	wrap := func(header string, ip []byte) record {
		return record{at: captureStart, link: c.link, data: slices.Concat([]byte(header), ip), length: len(header) + 1000}
	}
	return []record{wrap(c.ipv4, udp4), wrap(c.ipv6, tcp6)}
}

func TestInnerFlowOfEveryLink(t *testing.T) {
	var records []record
	for _, c := range carriers {
		records = append(records, c.records()...)
		_, err := readAll(pcap(t, c.records()...))
		require.NoError(t, err, c.name)
	}
	options := optionsOf(t, "rules: [{name: inner, dport: 5000}]")
	options.OnlySrc = []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32"), netip.MustParsePrefix("2001:db8::1/128")}
	report, packets := run(t, options, pcapng(t, records...))
	require.Len(t, packets, len(records))
	for i, c := range carriers {
		assert.Equal(t, maps.Count{Packets: 1, Bytes: uint64(1000 + c.charged)}, packets[2*i].Wire, c.name)
	}
	assert.Len(t, report.Flows, 2)
	assert.EqualValues(t, len(records), report.Rules[0].Passed.Packets)
	assertWarns(t, report, "of several interfaces")
}

func TestOffloadedPacketInATunnelCountsAsItsSegments(t *testing.T) {
	const segments = 40
	over := func(proto byte) []byte { return ipHeaders(proto, "198.51.100.1:1", "198.51.100.2:8472") }
	inner := macs + "\x08\x00"
	var records []record
	for _, outer := range []string{
		string(over(unix.IPPROTO_UDP)) + "\x08\x00\x00\x00\x00\x00\x01\x00" + inner,          // VXLAN
		string(over(unix.IPPROTO_UDP)) + "\x01\x00\x65\x58\x00\x00\x01\x00" + "opt1" + inner, // Geneve
		string(over(unix.IPPROTO_GRE)[:ipv4Header]) + "\x20\x00\x08\x00" + "key1",
		string(over(unix.IPPROTO_IPIP)[:ipv4Header]),
	} {
		packet := slices.Concat([]byte(outer), tcp4)
		length := len(packet) + segments*(1500-len(packet))
		binary.BigEndian.PutUint16(packet[len(outer)+ipv4LengthAt:], uint16(length-len(outer)))
		records = append(records, asEthernet.record(0, packet, length))
	}
	_, packets := run(t, optionsOf(t, policer), pcap(t, records...))
	require.Len(t, packets, len(records))
	for _, p := range packets {
		assert.Equal(t, maps.Count{Packets: segments, Bytes: segments * 1514}, p.Wire, "packet %d", p.Number)
	}
}

func TestATrailerIsNoPartOfThePacket(t *testing.T) {
	for _, c := range []struct{ ip, captured, frame int }{{1500, 1560, 1514}, {200, 216, 214}, {60, 100, 74}} {
		packet := slices.Clone(tcp4)
		binary.BigEndian.PutUint16(packet[ipv4LengthAt:], uint16(c.ip))
		_, packets := run(t, optionsOf(t, policer), pcap(t, asEthernet.record(0, packet, c.captured)))
		assert.Equal(t, maps.Count{Packets: 1, Bytes: uint64(c.frame)}, packets[0].Wire, "%+v", c)
	}
}

func TestRulesMatchMACAddresses(t *testing.T) {
	cooked, cooked2 := asCooked.record(0, udp4, 100), asCooked2.record(0, udp4, 100)
	copy(cooked.data[6:], macs[macLength:])
	copy(cooked2.data[12:], macs[macLength:])
	options := optionsOf(t, `rules: [{name: to, dst-mac: "02:00:00:00:00:02"}, {name: of, src-mac: "02:00:00:00:00:01"}]`)
	report, _ := run(t, options, pcapng(t, asEthernet.record(0, udp4, 100), cooked, cooked2))
	assert.EqualValues(t, 1, report.Rules[0].Passed.Packets)
	assert.EqualValues(t, 2, report.Rules[1].Passed.Packets)
	assertWarns(t, report, "does not record the destination's MAC address")
}

func TestASerialLinksOwnMessagesAreLeftOut(t *testing.T) {
	message := func(link layers.LinkType, header string) record {
		return record{at: captureStart, link: link, data: []byte(header), length: 20}
	}
	report, packets := run(t, optionsOf(t, policer), pcapng(t,
		message(layers.LinkTypePPP, "\xff\x03\xc0\x21"), message(layers.LinkTypeC_HDLC, "\x8f\x00\x80\x35"),
		message(layers.LinkTypePPPEthernet, "\x11\x09\x00\x00\x00\x04\x01\x01"), message(layers.LinkTypePPP, "\xff\x03\x00\xfd")))
	require.Len(t, packets, 1, "only the compressed data")
	assert.Equal(t, 4, packets[0].Number)
	assertWarns(t, report)
}
