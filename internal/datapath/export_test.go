package datapath

import (
	"errors"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
)

// Reset makes the maps as Load leaves them for config, at far less cost than loading.
func (s *Set) Reset(config Config) error {
	return errors.Join(
		s.maps[bpf.NettbMapCommon].Put(uint32(0), &bpf.NettbCommon{}),
		s.maps[bpf.NettbMapTotals].Put(uint32(0), make([]bpf.NettbTally, ebpf.MustPossibleCPU())),
		emptyTable[bpf.NettbFlowKey, bpf.NettbFlow](s.maps[bpf.NettbMapFlows]),
		emptyTable[bpf.NettbAddressKey, bpf.NettbQueue](s.maps[bpf.NettbMapAddresses]),
		s.prepareRules(config),
		s.Publish(config),
	)
}

func emptyTable[K, V any](table *ebpf.Map) error {
	return eachBatch(table, func(keys []K, _ []V) error {
		_, err := table.BatchDelete(keys, nil)
		return err
	})
}
