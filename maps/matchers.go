package maps

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// matchers are the tables that bpf/match.h searches.
type matchers struct {
	edges      []bpf.NettbEdge
	sets       []bpf.NettbRuleSet
	conditions []bpf.NettbCondition
	rules      []RuleConfig
	setIndex   map[bpf.NettbRuleSet]uint32
}

// value is a field's value as a 128-bit number. An address is at its top, and a number at its bottom.
type value struct{ high, low uint64 }

// span is the values from first to last that a rule accepts for a field, in one family.
type span struct {
	family      bpf.NettbFamily
	first, last value
}

func compileMatchers(config Config) matchers {
	hasRules := len(config.Rules) > 0
	config = config.inMatchOrder()
	m := matchers{rules: config.Rules, setIndex: map[bpf.NettbRuleSet]uint32{}}
	if !hasRules {
		return m
	}
	for field := range bpf.NettbFieldFIELDS {
		spans := make([][]span, len(config.Resolved.Rules))
		for i, rule := range config.Resolved.Rules {
			spans[i] = spansOf(rule.Match, config.Rules[i], field)
		}
		for family := range bpf.NettbFamilyFAMILIES {
			m.addTable(uint32(field)*uint32(bpf.NettbFamilyFAMILIES)+uint32(family), family, spans)
		}
	}
	m.addClock(config.Clock)
	slots := map[string]uint32{}
	for i, rule := range config.Resolved.Rules {
		mark := rule.Match.Mark
		if slots[rule.Name] = config.Rules[i].Slot; rule.Joins != "" {
			slots[rule.Name] = slots[rule.Joins]
		}
		m.conditions = append(m.conditions, bpf.NettbCondition{
			Mark: mark.Value & mark.Mask, MarkMask: mark.Mask,
			Slot: slots[rule.Name], HasCgroup: uint32(bit(rule.Match.Cgroup != "")), CgroupId: uint32(config.Rules[i].CgroupID),
		})
	}
	return m
}

// inMatchOrder leaves only the rules that have matchers, in the order in which they are tried.
func (c Config) inMatchOrder() Config {
	all, order := c, c.Resolved.MatchOrder()
	c.Rules, c.Resolved.Rules = make([]RuleConfig, len(order)), make([]policy.ResolvedRule, len(order))
	for i, rule := range order {
		c.Rules[i], c.Resolved.Rules[i] = all.Rules[rule], all.Resolved.Rules[rule]
	}
	return c
}

// event is where a span starts (+1) or has just ended (-1).
type event struct {
	at         value
	rule, step int
}

// addTable sweeps over the spans of one family. A rule with no spans at all accepts every value.
func (m *matchers) addTable(table uint32, family bpf.NettbFamily, spans [][]span) {
	var set bpf.NettbRuleSet
	covering := make([]int, len(spans)+1)
	events := eventsOf(family, spans)
	for i, e := range events {
		covering[e.rule] += e.step
		set.Words[e.rule/64] &^= 1 << (e.rule % 64)
		set.Words[e.rule/64] |= uint64(bit(covering[e.rule] > 0)) << (e.rule % 64)
		if i+1 == len(events) || events[i+1].at != e.at {
			m.edges = append(m.edges, bpf.NettbEdge{
				High: e.at.high, Low: e.at.low, Table: table, Index: uint32(len(m.edges)), Set: m.indexOf(set),
			})
		}
	}
}

func eventsOf(family bpf.NettbFamily, spans [][]span) []event {
	events := []event{{}} // every table has an edge at zero
	for rule, ruleSpans := range spans {
		if len(ruleSpans) == 0 {
			events = append(events, event{rule: rule, step: 1})
		}
		for _, s := range ruleSpans {
			if s.family != family {
				continue
			}
			events = append(events, event{s.first, rule, 1})
			low, carry := bits.Add64(s.last.low, 1, 0)
			if high, overflow := bits.Add64(s.last.high, 0, carry); overflow == 0 {
				events = append(events, event{value{high, low}, rule, -1})
			}
		}
	}
	slices.SortFunc(events, func(a, b event) int {
		return cmp.Or(cmp.Compare(a.at.high, b.at.high), cmp.Compare(a.at.low, b.at.low))
	})
	return events
}

func (m *matchers) indexOf(set bpf.NettbRuleSet) uint32 {
	index, isKnown := m.setIndex[set]
	if !isKnown {
		index = uint32(len(m.sets))
		m.setIndex[set] = index
		m.sets = append(m.sets, set)
	}
	return index
}

func spansOf(match policy.Match, rule RuleConfig, field bpf.NettbField) []span {
	switch field {
	case bpf.NettbFieldFIELD_SRC:
		return convertAll(match.Src, prefixSpan)
	case bpf.NettbFieldFIELD_DST:
		return convertAll(match.Dst, prefixSpan)
	case bpf.NettbFieldFIELD_SPORT:
		return convertAll(match.Sport, portSpan)
	case bpf.NettbFieldFIELD_DPORT:
		return convertAll(match.Dport, portSpan)
	case bpf.NettbFieldFIELD_DSCP:
		return convertAll(match.DSCP, numberSpan)
	case bpf.NettbFieldFIELD_SRC_MAC:
		return convertAll(match.SrcMAC, macSpan)
	case bpf.NettbFieldFIELD_DST_MAC:
		return convertAll(match.DstMAC, macSpan)
	case bpf.NettbFieldFIELD_SITE:
		return convertAll(match.Site, siteSpan)
	case bpf.NettbFieldFIELD_TAG:
		return idSpans(len(match.From) > 0, rule.Tags)
	case bpf.NettbFieldFIELD_USER:
		return idSpans(len(match.User) > 0, rule.Users)
	case bpf.NettbFieldFIELD_WHEN:
		return convertAll(policy.Schedule(match.When).Spans(), weekSpan)
	default:
		return convertAll(match.Proto, numberSpan)
	}
}

// idSpans is for a matcher whose names stand for numbers. It includes one that no packet has, as no spans
// at all would accept every packet.
func idSpans(isMatched bool, ids []uint32) []span {
	if !isMatched {
		return nil
	}
	return append(convertAll(ids, numberSpan), numberSpan(uint64(1<<32)))
}

func convertAll[T any](items []T, convert func(T) span) []span {
	spans := make([]span, len(items))
	for i, item := range items {
		spans[i] = convert(item)
	}
	return spans
}

func portSpan(ports policy.PortRange) span {
	return span{bpf.NettbFamilyFAMILY_IPV4, value{low: uint64(ports.First)}, value{low: uint64(ports.Last)}}
}

func macSpan(mac policy.MAC) span {
	return numberSpan(binary.BigEndian.Uint64(append([]byte{0, 0}, mac[:]...)))
}

func numberSpan[T ~uint8 | uint16 | uint32 | uint64](number T) span {
	return span{bpf.NettbFamilyFAMILY_IPV4, value{low: uint64(number)}, value{low: uint64(number)}}
}

func prefixSpan(prefix netip.Prefix) span {
	var address [16]byte
	copy(address[:], prefix.Masked().Addr().AsSlice())
	first := value{binary.BigEndian.Uint64(address[:]), binary.BigEndian.Uint64(address[8:])}
	last := value{first.high | ^uint64(0)>>prefix.Bits(), first.low | ^uint64(0)>>max(prefix.Bits()-64, 0)}
	if prefix.Addr().Is4() {
		return span{bpf.NettbFamilyFAMILY_IPV4, first, last}
	}
	return span{bpf.NettbFamilyFAMILY_IPV6, first, last}
}

func (m *matchers) write(maps map[string]*ebpf.Map) error {
	errs := []error{
		fillArray(maps[bpf.NettbMapEdges], m.edges),
		fillArray(maps[bpf.NettbMapRuleSets], m.sets),
		fillArray(maps[bpf.NettbMapConditions], m.conditions),
	}
	for i, rule := range m.rules {
		if rule.Cgroup != nil {
			errs = append(errs, maps[bpf.NettbMapCgroups].Put(uint32(i), uint32(rule.Cgroup.Fd())))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("write the rules: %w", err)
	}
	return nil
}
