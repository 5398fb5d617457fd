package maps

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/maps/internal/prune"
)

// Reset makes the maps as Load leaves them for config, at far less cost than loading.
func (s *Set) Reset(config Config) error {
	seeds, err := seedsAfter(s)
	if err != nil {
		return err
	}
	return errors.Join(
		s.maps[bpf.NettbMapCommon].Put(uint32(0), &bpf.NettbCommon{FlowSeeds: *seeds}),
		s.maps[bpf.NettbMapTotals].Put(uint32(0), make([]bpf.NettbCpuTotals, ebpf.MustPossibleCPU())),
		emptyTable[uint64, bpf.NettbFlow](s.maps[bpf.NettbMapFlows]),
		emptyTable[bpf.NettbAddressKey, bpf.NettbAddress](s.maps[bpf.NettbMapAddresses]),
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

// PassedOnLeases is what the fast path has passed.
func (s *Set) PassedOnLeases() (passed Count, err error) {
	err = s.eachFlow(func(flows []bpf.NettbFlow) error {
		for i := range flows {
			passed = passed.Plus(passedOnLeases(&flows[i].Lease))
		}
		return nil
	})
	return passed, err
}

// WindOdometers adds to what every flow has passed on the fast path.
func (s *Set) WindOdometers(by Count) error {
	table := s.maps[bpf.NettbMapFlows]
	return eachBatch(table, func(ids []uint64, flows []bpf.NettbFlow) error {
		for i := range flows {
			lease, step := &flows[i].Lease, by.Packets<<odometerByteBits+by.Bytes
			lease.Odometer, lease.Until = lease.Odometer+step, lease.Until+step
			lease.Passed.Packets, lease.Passed.Bytes = lease.Passed.Packets+by.Packets, lease.Passed.Bytes+by.Bytes
		}
		_, err := table.BatchUpdate(ids, flows, nil)
		return err
	})
}

// Memory returns the bytes that the pinned maps take, by the kernel's own account.
func (s *Set) Memory() (bytes uint64, err error) {
	for name, m := range s.maps {
		info, err := m.Info()
		if err != nil {
			return 0, fmt.Errorf("measure map %s: %w", name, err)
		}
		locked, _ := info.Memlock()
		bytes += locked
	}
	return bytes, nil
}

// PrunedLength is the number of instructions that the kernel is given for a config.
func PrunedLength(config Config) (int, error) {
	compiled, err := embedded()
	if err != nil {
		return 0, err
	}
	spec := compiled.specFor(config, compileMatchers(config))
	err = compiled.specialize(spec, config, new(flowSeeds))
	return len(spec.Programs[bpf.NettbProgNettb].Instructions), err
}

// RefusePruning makes programs load as if package prune did not know them, until undo is called.
// No other test may run meanwhile.
func RefusePruning() (undo func()) {
	pruneProgram = func(asm.Instructions, prune.Constants) (asm.Instructions, error) { return nil, prune.ErrUnknown }
	return func() { pruneProgram = prune.Program }
}
