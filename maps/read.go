package maps

import (
	"slices"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
)

// Everything that reads a map of more than one layout does it here, and gets today's structs.

func (s *Set) common() (bpf.NettbCommon, error) {
	return lookUp(s, bpf.NettbMapCommon, 0, (*common1).today, (*common2).today)
}

func (s *Set) ruleBucket(slot uint32) (bpf.NettbSharedBucket, error) {
	return lookUp(s, bpf.NettbMapRulePools, slot, (*sharedBucket1).today, (*sharedBucket2).today)
}

func lookUp[V, V1, V2 any](s *Set, name string, key uint32, from1 func(*V1) V, from2 func(*V2) V) (V, error) {
	switch s.layouts[name] {
	case 1:
		return lookUpConverted(s.maps[name], key, from1)
	case 2:
		return lookUpConverted(s.maps[name], key, from2)
	default:
		return lookUpConverted(s.maps[name], key, func(value *V) V { return *value })
	}
}

func lookUpConverted[V, Old any](table *ebpf.Map, key uint32, convert func(*Old) V) (V, error) {
	var old Old
	err := table.Lookup(key, &old)
	return convert(&old), err
}

// eachFlow leaves out an entry whose first packet has not been counted yet, as it has no key or time.
func (s *Set) eachFlow(visit func([]bpf.NettbFlow) error) error {
	visitCounted := func(flows []bpf.NettbFlow) error {
		flows = slices.DeleteFunc(flows, func(flow bpf.NettbFlow) bool {
			return flow.Counters.Passed.Packets == 0 && flow.Counters.Dropped.Packets == 0
		})
		if len(flows) == 0 {
			return nil
		}
		return visit(flows)
	}
	table := s.maps[bpf.NettbMapFlows]
	if s.layouts[bpf.NettbMapFlows] == 1 {
		return eachConverted(table, (*flowKey1).today, (*flow1).today, func(keys []bpf.NettbFlowKey, flows []bpf.NettbFlow) error {
			for i := range flows {
				flows[i].Key = keys[i]
			}
			return visitCounted(flows)
		})
	}
	if s.layouts[bpf.NettbMapFlows] == 2 {
		sameID := func(id *uint64) uint64 { return *id }
		return eachConverted(table, sameID, (*flow2).today, func(_ []uint64, flows []bpf.NettbFlow) error { return visitCounted(flows) })
	}
	return eachBatch(table, func(_ []uint64, flows []bpf.NettbFlow) error { return visitCounted(flows) })
}

func (s *Set) eachAddress(visit func([]bpf.NettbAddressKey, []bpf.NettbAddress) error) error {
	if s.layouts[bpf.NettbMapAddresses] == 1 {
		return eachConverted(s.maps[bpf.NettbMapAddresses], (*addressKey1).today, (*address1).today, visit)
	}
	return eachBatch(s.maps[bpf.NettbMapAddresses], visit)
}

func eachConverted[K, V, K1, V1 any](table *ebpf.Map, key func(*K1) K, value func(*V1) V, visit func([]K, []V) error) error {
	var keys []K
	var values []V
	return eachBatch(table, func(oldKeys []K1, oldValues []V1) error {
		keys, values = keys[:0], values[:0]
		for i := range oldKeys {
			keys, values = append(keys, key(&oldKeys[i])), append(values, value(&oldValues[i]))
		}
		return visit(keys, values)
	})
}
