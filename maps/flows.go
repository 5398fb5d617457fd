package maps

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// Level names one of the buckets that a packet passes.
type Level string

// The levels, from the inside out.
const (
	LevelFlow Level = "flow"
	// LevelSubscriber is a subscriber's plan, its quota included.
	LevelSubscriber Level = "subscriber"
	LevelRule       Level = "rule"
	LevelTarget     Level = "target"
	LevelSite       Level = "site"
	LevelGroup      Level = "group"
)

var levels = [...]Level{
	bpf.NettbLevelLEVEL_FLOW: LevelFlow, bpf.NettbLevelLEVEL_RULE: LevelRule, bpf.NettbLevelLEVEL_TARGET: LevelTarget,
	bpf.NettbLevelLEVEL_SUBSCRIBER: LevelSubscriber, bpf.NettbLevelLEVEL_SITE: LevelSite, bpf.NettbLevelLEVEL_GROUP: LevelGroup,
}

// FlowKey identifies a flow. Traffic that is not IP, or not readable as such, has only an EtherType.
type FlowKey struct {
	Src, Dst     netip.Addr
	Sport, Dport uint16
	EtherType    uint16
	Proto        policy.Proto
	HasPorts     bool
}

// Protocol names the flow's protocol, such as "tcp", "arp" or "ether-88cc".
func (k FlowKey) Protocol() string {
	const arp = 0x0806
	switch {
	case k.Src.IsValid():
		return k.Proto.String()
	case k.EtherType == arp:
		return "arp"
	default:
		return fmt.Sprintf("ether-%04x", k.EtherType)
	}
}

// Flow is an entry of the flow table. Its times are on the clock that Now reads.
type Flow struct {
	FlowKey
	Counters
	Rule      string        // that its last packet matched, if the rule is still there
	LimitedBy Level         // the bucket that last dropped or delayed one of its packets; a recent drop wins
	LimitedAt time.Duration // and when
	// Holder names the rule, the site or the group that LimitedBy stands for, if it is still there.
	Holder     string
	HolderRate policy.Rate
	SeenAt     time.Duration
	DepartsAt  time.Duration // of its last packet that had to wait
	// Path is zero unless the limit measures round trips. Package loader fills it in.
	Path Path
	// Subscriber is the one that has its address now, if any. Package loader fills it in.
	Subscriber *FlowSubscriber

	lastRow Row // of the subscriber that its last packet met
	steps   int // from its own rule or site up to the Holder
}

// Flows reads the flow table, in no order. It takes the rules' names from config.
func (s *Set) Flows(config Config) ([]Flow, error) { return s.AppendFlows(nil, config) }

// AppendFlows is Flows for a caller that has memory ready.
func (s *Set) AppendFlows(flows []Flow, config Config) ([]Flow, error) {
	ruleIn, parents := make(map[uint32]int, len(config.Rules)), map[string]Parent{}
	for i, rule := range config.Resolved.Rules {
		ruleIn[config.Rules[i].Slot], parents[rule.Name] = i, Parent{Above: rule.Parent, Bucket: policy.Bucket{Rate: rule.Shared.Rate}}
	}
	total, err := s.Total()
	if err != nil {
		return nil, err
	}
	table := s.maps[bpf.NettbMapFlows]
	flows = slices.Grow(flows, int(min(total.FlowsCreated, uint64(table.MaxEntries()))))
	err = s.eachFlow(func(raw *bpf.NettbFlow) {
		flow := decodeFlow(raw)
		generation := uint32(raw.Matched) >> bpf.NettbScaleSLOT_BITS
		if rule, ok := ruleIn[slotOf(raw)]; ok && generation >= generationOf(config.Rules[rule].Since) {
			flow.Rule = config.Resolved.Rules[rule].Name
		}
		switch flow.LimitedBy {
		case LevelRule:
			flow.climb(flow.Rule, parents)
		case LevelGroup:
			flow.Holder = config.Resolved.Group.Name
		}
		flows = append(flows, flow)
	})
	if err != nil {
		return nil, fmt.Errorf("read flows: %w", err)
	}
	return flows, nil
}

// climb finds the Holder from the flow's own rule or site, among all of them.
func (f *Flow) climb(from string, parents map[string]Parent) {
	for range f.steps {
		from = parents[from].Above
	}
	f.Holder, f.HolderRate = from, parents[from].Bucket.Rate
}

// NameSites gives a Holder to each flow that a site holds back. Call it once they have their subscribers.
func NameSites(flows []Flow, sites []ParentState) {
	parents := make(map[string]Parent, len(sites))
	for i := range sites {
		parents[sites[i].Name] = sites[i].Parent
	}
	for i := range flows {
		if flow := &flows[i]; flow.LimitedBy == LevelSite && flow.Subscriber != nil {
			flow.climb(flow.Subscriber.Site, parents)
		}
	}
}

// TableUse returns how many entries of the flow table are in use, and how many it has.
func (s *Set) TableUse() (used, size uint32, err error) {
	if s.hasHashTables() {
		err = s.eachFlow(func(*bpf.NettbFlow) { used++ })
	} else {
		err = withArray(s.maps[bpf.NettbMapFlowSets], unix.PROT_READ, func(sets []bpf.NettbTableSet) error {
			used = usedIn(sets...)
			return nil
		})
	}
	return used, s.maps[bpf.NettbMapFlows].MaxEntries(), err
}

// FullFor is how long a table counts as full after it has had no entry for a flow or an address.
const FullFor = time.Minute

// TableFullAt returns when a new flow or address last had to share a bucket for want of an entry, or 0.
func (s *Set) TableFullAt() (time.Duration, error) {
	common, err := s.common()
	if err != nil {
		return 0, fmt.Errorf("read map %s: %w", bpf.NettbMapCommon, err)
	}
	return time.Duration(common.TableFullNs), nil
}

// IsTableFull reports whether that was within FullFor.
func (s *Set) IsTableFull() (bool, error) {
	at, err := s.TableFullAt()
	return at != 0 && Now()-at < FullFor, err
}

// slotOf returns the slot of the rule that a flow last matched.
func slotOf(flow *bpf.NettbFlow) uint32 { return uint32(flow.Matched) % (1 << bpf.NettbScaleSLOT_BITS) }

func decodeFlow(raw *bpf.NettbFlow) Flow {
	counters := decodeCounters(&raw.Counters)
	counters.Passed = counters.Passed.Plus(passedOnLeases(&raw.Lease))
	counters.HandedBack = decodeCount(raw.HandedBack)
	return Flow{
		FlowKey:   decodeKey(&raw.Key),
		lastRow:   Row(raw.Subscriber % (1 << entryRowBits)),
		Counters:  counters,
		LimitedBy: levels[int(raw.LimitedBy)%(1<<bpf.NettbScaleLEVEL_BITS)%len(levels)],
		steps:     int(raw.LimitedBy >> bpf.NettbScaleLEVEL_BITS),
		LimitedAt: time.Duration(raw.LimitedNs),
		SeenAt:    time.Duration(raw.SeenNs),
		DepartsAt: time.Duration(raw.Backlog.DepartsNs),
	}
}

func decodeKey(raw *bpf.NettbFlowKey) FlowKey {
	family := bpf.NettbFamily(raw.Family)
	if family == bpf.NettbFamilyFAMILY_NONE {
		return FlowKey{EtherType: bits.ReverseBytes16(raw.Sport)}
	}
	return FlowKey{
		Src: decodeAddress(family, raw.Src), Dst: decodeAddress(family, raw.Dst),
		Sport: bits.ReverseBytes16(raw.Sport), Dport: bits.ReverseBytes16(raw.Dport),
		Proto: policy.Proto(raw.Proto), HasPorts: raw.HasPorts != 0,
	}
}

func decodeAddress(family bpf.NettbFamily, words [2]uint64) netip.Addr {
	var address [16]byte
	binary.NativeEndian.PutUint64(address[:], words[0])
	binary.NativeEndian.PutUint64(address[8:], words[1])
	if family == bpf.NettbFamilyFAMILY_IPV4 {
		return netip.AddrFrom4([4]byte(address[:]))
	}
	return netip.AddrFrom16(address)
}
