package maps_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const onlyCounts = "mode: police"

func withProto(key maps.FlowKey, proto policy.Proto) maps.FlowKey {
	key.Proto = proto
	return key
}

type sample struct {
	name  string
	frame []byte
	key   maps.FlowKey
}

func samples() []sample {
	v4 := func(parts ...[]byte) []byte { return ethernet(unix.ETH_P_IP, parts...) }
	v6 := func(next policy.Proto, parts ...[]byte) []byte {
		return ethernet(unix.ETH_P_IPV6, ipv6(udp6, next), slices.Concat(parts...))
	}
	sctp, gre := withProto(udp4, unix.IPPROTO_SCTP), withProto(udp4, unix.IPPROTO_GRE)
	authentication := append([]byte{unix.IPPROTO_TCP, 4}, make([]byte, 22)...)
	return append(wrappedSamples(), []sample{
		{"udp", frameOf(udp4), udp4},
		{"tcp", frameOf(tcp4), tcp4},
		{"udp6", frameOf(udp6), udp6},
		{"tcp6", frameOf(tcp6), tcp6},
		{"sctp", frameOf(sctp), sctp},
		{"gre", frameOf(gre), withoutPorts(gre)},
		{"icmp6", icmp6(128, 64), withoutPorts(withProto(udp6, unix.IPPROTO_ICMPV6))},
		{"one option", v4(ipv4(udp4, 0, 0, []byte{1, 1, 1, 1}), transport(udp4)), udp4},
		{"most options", v4(ipv4(tcp4, 0, 0, bytes.Repeat([]byte{1}, 40)), transport(tcp4)), tcp4},
		{"don't fragment", v4(ipv4(udp4, 0, 0x4000, nil), transport(udp4)), udp4},
		{"extension headers", v6(unix.IPPROTO_HOPOPTS, extension(unix.IPPROTO_ROUTING, 8), extension(unix.IPPROTO_DSTOPTS, 24),
			extension(unix.IPPROTO_UDP, 1024), transport(udp6)), udp6},
		{"authentication header", v6(unix.IPPROTO_AH, authentication, transport(tcp6)), tcp6},
		{"endless extension headers", v6(unix.IPPROTO_DSTOPTS, bytes.Repeat(extension(unix.IPPROTO_DSTOPTS, 8), 100)),
			withoutPorts(withProto(udp6, unix.IPPROTO_DSTOPTS))},
		{"extension past the end", v6(unix.IPPROTO_DSTOPTS, extension(unix.IPPROTO_UDP, 64)[:16]), withoutPorts(udp6)},
		{"vlan", tagged(unix.ETH_P_8021Q, frameOf(udp4)), udp4},
		{"two vlans", tagged(unix.ETH_P_8021AD, tagged(unix.ETH_P_8021Q, frameOf(tcp6))), tcp6},
		{"header too short", v4([]byte{0x44}, ipv4(udp4, 0, 0, nil)[1:]), maps.FlowKey{EtherType: unix.ETH_P_IP}},
		{"arp", arp, maps.FlowKey{EtherType: unix.ETH_P_ARP}},
		{"lldp", ethernet(unix.ETH_P_LLDP), maps.FlowKey{EtherType: unix.ETH_P_LLDP}},
	}...)
}

func (r *rig) passedByFlow() map[maps.FlowKey]maps.Count {
	passed := map[maps.FlowKey]maps.Count{}
	for key, flow := range r.flows() {
		passed[key] = flow.Passed
	}
	return passed
}

func TestFlowOfAFrame(t *testing.T) {
	r, want := newRig(t, onlyCounts), map[maps.FlowKey]maps.Count{}
	for _, s := range samples() {
		r.offer(s.frame, 1500)
		want[s.key] = want[s.key].Plus(countOf(1, 1500))
		require.Equal(t, want, r.passedByFlow(), s.name)
	}
}

func TestDeviceWithoutEthernet(t *testing.T) {
	r := newRig(t, onlyCounts, withoutEthernet)
	r.offer(frameOf(udp4)[ethernetHeader:], 100)
	r.offer([]byte{0x10}, 100)
	r.run(maps.Packet{Frame: frameOf(tcp6)[ethernetHeader:], Length: 72 + 3000, SegmentSize: 1000})
	assert.Equal(t, map[maps.FlowKey]maps.Count{udp4: countOf(1, 100), {}: countOf(1, 100), tcp6: countOf(3, 1072)}, r.passedByFlow())
}

// fragment is the part of a datagram at an offset, in units of 8 bytes.
func fragment(key maps.FlowKey, id, offset uint16) []byte {
	payload := transport(key)
	if offset > 0 {
		payload = bytes.Repeat([]byte{0xee}, 16)
	}
	if key.Src.Is4() {
		return ethernet(unix.ETH_P_IP, ipv4(key, id, 0x2000|offset, nil), payload)
	}
	return ethernet(unix.ETH_P_IPV6, ipv6(key, unix.IPPROTO_FRAGMENT), []byte{byte(key.Proto), 0}, be16(offset<<3|1), be16(0), be16(id), payload)
}

func TestFragmentsAreChargedToTheirFlow(t *testing.T) {
	for _, first := range []maps.FlowKey{udp4, udp6} {
		r, second := newRig(t, "mode: police, flow-rate: 1pps, flow-burst: 3p"), withPorts(first, 5, 6)
		for offset := range uint16(5) {
			r.offer(fragment(first, 1, offset*185), 1000)
			r.offer(fragment(second, 2, offset*185), 500)
		}
		r.offer(fragment(first, 3, 185), 200) // its first fragment never came
		want := map[maps.FlowKey]maps.Count{first: countOf(3, 1000), second: countOf(3, 500), withoutPorts(first): countOf(1, 200)}
		assert.Equal(t, want, r.passedByFlow())
		assert.Equal(t, countOf(2, 1000), r.flows()[first].Dropped)
	}
}

func TestOffloadedPacketsCountAsTheirSegments(t *testing.T) {
	const size = 1400
	jumbo := ethernet(unix.ETH_P_IPV6, ipv6(tcp6, unix.IPPROTO_HOPOPTS), extension(unix.IPPROTO_TCP, 8), transport(tcp6))
	r := newRig(t, onlyCounts)
	for _, headers := range [][]byte{frameOf(tcp4), frameOf(tcp6), frameOf(udp4), frameOf(udp6), tagged(unix.ETH_P_8021Q, frameOf(tcp4)), jumbo} {
		for payload, segments := range map[int]int{1: 1, size: 1, size + 1: 2, 64000: 46, 185_000: 133} { // the last is BIG TCP
			for _, told := range []int{segments, 0} {
				before := r.total().Passed
				r.run(maps.Packet{Frame: headers, Length: uint32(len(headers) + payload), SegmentSize: size, Segments: uint32(told)})
				want := before.Plus(countOf(segments, len(headers))).Plus(maps.Count{Bytes: uint64(payload)})
				require.Equal(t, want, r.total().Passed, "%d bytes behind %d, told of %d segments", payload, len(headers), told)
			}
		}
	}
}

func TestOffloadedPacketsSpendTheirSegments(t *testing.T) {
	for _, limit := range []string{"rate: 100pps, burst: 10p", "rate: 1211200bit, burst: 15140"} {
		r, frame := newRig(t, "mode: police, "+limit), frameOf(tcp4)
		require.Zero(t, r.run(maps.Packet{Frame: frame, Length: uint32(len(frame) + 40*1448), SegmentSize: 1448}))
		r.now += 299 * time.Millisecond
		assert.False(t, r.passes(frame, 1514), "30 segments are owed for 300 ms")
		r.now += 11 * time.Millisecond
		assert.True(t, r.passes(frame, 1514))
	}
}

// damagedFrame draws noise, or a sample with some bytes changed and its end cut off.
func damagedFrame(t *rapid.T, all []sample) []byte {
	frame := slices.Clone(all[rapid.IntRange(0, len(all)-1).Draw(t, "sample")].frame)
	if rapid.Bool().Draw(t, "noise") {
		frame = append(frame[:ethernetHeader], rapid.SliceOfN(rapid.Byte(), 1, 100).Draw(t, "bytes")...)
	}
	for range rapid.IntRange(0, 4).Draw(t, "changes") {
		frame[rapid.IntRange(ethernetHeader-2, min(len(frame), 100)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
	}
	return frame[:len(frame)-rapid.IntRange(0, len(frame)).Draw(t, "cut")]
}

func TestAnyFrameIsLimitedAndCounted(t *testing.T) {
	const length, burst, offered = 1500, 10, 40 // too long for the control allowance
	all := append(samples(), sample{frame: fragment(udp4, 1, 0)}, sample{frame: fragment(udp6, 1, 0)}, sample{frame: fragment(udp6, 1, 9)})
	check(t, func(t *rapid.T) {
		var options []option
		if rapid.Bool().Draw(t, "no Ethernet") {
			options = append(options, withoutEthernet)
		}
		r := newRig(t, "mode: police, rate: 1pps, burst: 10p", options...)
		for n := range offered {
			frame := damagedFrame(t, all)
			if r.config.NoEthernet {
				frame = frame[min(len(frame), ethernetHeader):]
			}
			require.Equal(t, n < burst, r.passes(frame, length), "frame %x", frame)
		}
		var ofFlows maps.Counters
		for _, flow := range r.flows() {
			ofFlows = ofFlows.Plus(flow.Counters)
		}
		want := maps.Counters{Passed: countOf(burst, length), Dropped: countOf(offered-burst, length)}
		require.Equal(t, want, r.total().Counters)
		require.Equal(t, want, ofFlows)
	})
}
