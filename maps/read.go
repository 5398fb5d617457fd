package maps

import (
	"time"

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

// eachFlow visits a copy of each flow. It leaves out an entry whose first packet has not been counted yet.
func (s *Set) eachFlow(visit func(*bpf.NettbFlow)) error {
	visitCounted := func(flow *bpf.NettbFlow) {
		if flow.Counters.Passed.Packets != 0 || flow.Counters.Dropped.Packets != 0 {
			visit(flow)
		}
	}
	switch table := s.maps[bpf.NettbMapFlows]; s.layouts[bpf.NettbMapFlows] {
	case 1:
		return eachConverted(table, (*flow1).withKey, visitCounted)
	case 2:
		return eachConverted(table, (*flow2).withKey, visitCounted)
	default:
		return eachEntry(s, bpf.NettbMapFlows, visitCounted)
	}
}

func (s *Set) eachAddress(visit func(*bpf.NettbAddressEntry)) error {
	switch table := s.maps[bpf.NettbMapAddresses]; s.layouts[bpf.NettbMapAddresses] {
	case 1:
		return eachConverted(table, (*address1).withKey, visit)
	case 2:
		return eachConverted(table, (*address2).withKey, visit)
	default:
		return eachEntry(s, bpf.NettbMapAddresses, visit)
	}
}

// eachConverted reads one of the hash tables of an earlier layout. They do not say since when a key has
// been active, so each gets the longest grace.
func eachConverted[E tableEntry, K, V any](table *ebpf.Map, convert func(*V, *K) E, visit func(*E)) error {
	entry, born := new(E), tableTime(Now()-time.Hour)
	return eachBatch(table, func(keys []K, values []V) error {
		for i := range keys {
			*entry = convert(&values[i], &keys[i])
			headOf(entry).Born = born
			visit(entry)
		}
		return nil
	})
}
