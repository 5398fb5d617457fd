package maps_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

var protocols = []policy.Proto{
	unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_SCTP, unix.IPPROTO_DCCP, unix.IPPROTO_UDPLITE, // these have ports
	unix.IPPROTO_ICMP, unix.IPPROTO_GRE, 255,
}

func accepts[T any](list []T, has func(T) bool) bool {
	return len(list) == 0 || slices.ContainsFunc(list, has)
}

// firstMatch is the reference matcher. It returns -1 for no rule.
func firstMatch(rules []policy.Rule, key maps.FlowKey, mark uint32) int {
	holds := func(address netip.Addr) func(netip.Prefix) bool {
		return func(p netip.Prefix) bool { return p.Contains(address) }
	}
	spans := func(port uint16) func(policy.PortRange) bool {
		return func(r policy.PortRange) bool { return key.HasPorts && r.First <= port && port <= r.Last }
	}
	return slices.IndexFunc(rules, func(r policy.Rule) bool {
		return mark&r.Mark.Mask == r.Mark.Value && accepts(r.Sport, spans(key.Sport)) && accepts(r.Dport, spans(key.Dport)) &&
			accepts(r.Proto, func(p policy.Proto) bool { return key.Src.IsValid() && p == key.Proto }) &&
			accepts(r.Src, holds(key.Src)) && accepts(r.Dst, holds(key.Dst))
	})
}

// A ruleMaker makes rules that overlap, and reach both ends of every field's range.
type ruleMaker struct {
	*rand.Rand
	// narrow keeps the first of many rules from hiding the others.
	narrow bool
}

func (m ruleMaker) prefix(isIPv6 bool) netip.Prefix {
	bytes := make([]byte, map[bool]int{false: 4, true: 16}[isIPv6])
	for i := range bytes {
		bytes[i] = []byte{0, 255, 10, byte(m.Uint32())}[m.IntN(4)]
	}
	address, _ := netip.AddrFromSlice(bytes)
	bits := m.IntN(address.BitLen() + 1)
	if m.narrow {
		bits = max(bits, 28)
	}
	if address.Is4In6() {
		return m.prefix(isIPv6)
	}
	return netip.PrefixFrom(address, bits).Masked()
}

func (m ruleMaker) ports() (ranges []policy.PortRange) {
	for range max(m.IntN(6)-2, 0) {
		first := []int{0, 65535, m.IntN(100), m.IntN(65536)}[m.IntN(4)]
		ranges = append(ranges, policy.PortRange{First: uint16(first), Last: uint16(min(first+m.IntN(2)*m.IntN(30000), 65535))})
	}
	return ranges
}

func (m ruleMaker) rule(name string, prefixes int) policy.Rule {
	rule := policy.Rule{Name: name, Exempt: true, Match: policy.Match{Sport: m.ports(), Dport: m.ports()}}
	inSrc := []int{0, prefixes / 2, prefixes}[m.IntN(3)]
	for i := range inSrc {
		rule.Src = append(rule.Src, m.prefix(i%2 == 1))
	}
	for i := range prefixes - inSrc {
		rule.Dst = append(rule.Dst, m.prefix(i%2 == 1))
	}
	for range max(m.IntN(4)-1, 0) {
		if proto := protocols[m.IntN(len(protocols))]; proto.HasPorts() || len(rule.Sport)+len(rule.Dport) == 0 {
			rule.Proto = append(rule.Proto, proto)
		}
	}
	if m.IntN(3) == 0 || prefixes == 0 {
		mask := []uint32{1, 6, 1 << 31, 1<<32 - 1}[m.IntN(4)]
		rule.Mark = policy.Mark{Value: m.Uint32() & mask, Mask: mask}
	}
	return rule
}

// exemptRules fills the limit up to its most prefixes if it has the most rules.
func exemptRules(t *testing.T, seed, count int) policy.Limit {
	limit := limitOf(t, "mode: police, rate: 1pps, burst: 1p")
	maker := ruleMaker{rand.New(rand.NewPCG(uint64(seed), 0)), count > 20}
	for i := range count {
		prefixes := maker.IntN(5)
		if maker.narrow {
			prefixes = policy.MaxPrefixes / policy.MaxRules
		}
		limit.Rules = append(limit.Rules, maker.rule(fmt.Sprint(seed, "-", i), prefixes))
	}
	require.NoError(t, limit.Validate(policy.Egress))
	return limit
}

// nearPrefix draws an address of a family at either end of one of the prefixes, or just outside.
func nearPrefix(t *rapid.T, prefixes []netip.Prefix, fallback netip.Addr) netip.Addr {
	prefixes = slices.DeleteFunc(slices.Clone(prefixes), func(p netip.Prefix) bool { return p.Addr().Is4() != fallback.Is4() })
	if len(prefixes) == 0 {
		return fallback
	}
	prefix := rapid.SampledFrom(prefixes).Draw(t, "prefix")
	bytes := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	first := prefix.Addr()
	last, _ := netip.AddrFromSlice(bytes)
	return rapid.SampledFrom([]netip.Addr{first, last, first, last, first.Prev(), last.Next()}).Filter(netip.Addr.IsValid).Draw(t, "address")
}

func nearPorts(t *rapid.T, ranges []policy.PortRange) uint16 {
	if len(ranges) == 0 {
		return rapid.Uint16().Draw(t, "port")
	}
	r := rapid.SampledFrom(ranges).Draw(t, "range")
	return rapid.SampledFrom([]uint16{r.First, r.Last, r.First, r.Last, r.First - 1, r.Last + 1}).Draw(t, "port")
}

// nearRule draws a flow that matches the rule or narrowly misses it.
func nearRule(t *rapid.T, rule policy.Rule) maps.FlowKey {
	key := rapid.SampledFrom([]maps.FlowKey{udp4, udp6, udp4, udp6, {EtherType: unix.ETH_P_802_EX1}}).Draw(t, "family")
	if !key.Src.IsValid() {
		return key
	}
	key.Src, key.Dst = nearPrefix(t, rule.Src, key.Src), nearPrefix(t, rule.Dst, key.Dst)
	key.Sport, key.Dport = nearPorts(t, rule.Sport), nearPorts(t, rule.Dport)
	key.Proto = rapid.SampledFrom(slices.Concat(rule.Proto, protocols)).Draw(t, "proto")
	key.HasPorts = key.Proto.HasPorts()
	return key
}

// The rules are exempt and the target's bucket is empty, so a packet passes just if it matches one.
func requireSameMatch(t *rapid.T, r rig, rules []policy.Rule, key maps.FlowKey, mark uint32) (matches bool) {
	r.t = t
	packet, i := maps.Packet{Frame: frameOf(key), Length: 100, Mark: mark}, firstMatch(rules, key, mark)
	if i < 0 {
		require.True(t, r.run(packet).Dropped, "%+v with mark %#x matches no rule", key, mark)
		return false
	}
	before := r.rule(rules[i].Name).Passed
	r.run(packet)
	require.Equal(t, before.Plus(countOf(1, 100)), r.rule(rules[i].Name).Passed, "%+v with mark %#x matches %+v", key, mark, rules[i])
	return true
}

func TestRulesMatchAsTheReferenceDoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, "mode: police, rate: 1pps, burst: 1p")
	r.drain(frameOf(udp4), 100)
	var established []maps.FlowKey
	for seed, count := range scaled([]int{1, 3, 8, 8, 20, 64, 65, 300, policy.MaxRules, 5}, []int{8, policy.MaxRules}) {
		limit, outcomes := exemptRules(t, seed, count), map[bool]int{}
		r.setLimit(limit)
		earlier := established[max(len(established)-100, 0):]
		rapid.Check(t, func(t *rapid.T) {
			for n := range 10 {
				rule := limit.Rules[(rapid.IntRange(0, count-1).Draw(t, "rule")+n*count/10)%count]
				key := nearRule(t, rule)
				if n == 0 && len(earlier) > 0 {
					key = rapid.SampledFrom(earlier).Draw(t, "established flow")
				}
				for _, mark := range []uint32{0, rule.Mark.Value, rule.Mark.Value, rapid.Uint32().Draw(t, "mark")} {
					outcomes[requireSameMatch(t, *r, limit.Rules, key, mark)]++
				}
				established = append(established, key)
			}
		})
		require.Len(t, outcomes, 2, "of %d rules, some packets should match and some miss", count)
	}
}
