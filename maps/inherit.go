package maps

import (
	"errors"
	"fmt"
	"sync"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
)

// canShare reports whether a new program can use the very map that the running one does. The
// policy belongs to one program.
func (s *Set) canShare(name string, spec *ebpf.MapSpec) bool {
	return s != nil && name != bpf.NettbMapPolicy && s.layouts[name] == layouts[name] && spec.Compatible(s.maps[name]) == nil
}

// HasTablesFor reports whether a program for config would need no new table of flows or of addresses.
func (s *Set) HasTablesFor(config Config) bool {
	compiled, err := config.object()
	return err == nil && s.hasTables(compiled.specFor(config, matchers{}))
}

func (s *Set) hasTables(spec *ebpf.CollectionSpec) bool {
	has := func(name string) bool { return spec.Maps[name].MaxEntries == 1 || s.canShare(name, spec.Maps[name]) }
	return has(bpf.NettbMapFlows) && has(bpf.NettbMapAddresses)
}

var makingLargeTables sync.Mutex

// makeMaps shares each map of previous that fits, and makes the others empty.
func (s *Set) makeMaps(spec *ebpf.CollectionSpec, config Config, previous *Set) error {
	if !previous.hasTables(spec) {
		// Two loads must not both count on the same free memory.
		if config.TableBytes() > smallTableBytes {
			makingLargeTables.Lock()
			defer makingLargeTables.Unlock()
		}
		if err := config.CheckMemory(); err != nil {
			return err
		}
	}
	for name := range layouts {
		var m *ebpf.Map
		var err error
		if previous.canShare(name, spec.Maps[name]) {
			m, err = previous.maps[name].Clone()
		} else {
			m, err = ebpf.NewMap(spec.Maps[name])
		}
		if err != nil {
			return fmt.Errorf("make map %s: %w", name, err)
		}
		s.maps[name] = m
	}
	return nil
}

// carryOver copies the state of the maps that changed in size or layout, so that no bucket gets a
// new burst. The running program goes on charging the originals, so the clocks that all
// packets share are copied last.
func (s *Set) carryOver(spec *ebpf.CollectionSpec, config Config, previous *Set, seeds *flowSeeds) error {
	if previous == nil {
		return s.maps[bpf.NettbMapCommon].Put(uint32(0), &bpf.NettbCommon{FlowSeeds: *seeds, DropsAreHidden: uint64(bit(config.IsBridged))})
	}
	setup := config.setup()
	for _, step := range []struct {
		name  string
		inUse bool
		carry func() error
	}{
		{bpf.NettbMapSpares, true, func() error { return s.carrySpares(previous) }},
		{bpf.NettbMapFlows, setup.KeepsFlows != 0, func() error { return s.carryFlows(previous, seeds, setup) }},
		{bpf.NettbMapAddresses, setup.HasAddresses|setup.HasShareBy != 0, func() error { return s.carryAddresses(previous, seeds) }},
		{bpf.NettbMapRulePools, setup.HasRules != 0, func() error { return s.carryRuleBuckets(config, previous) }},
		{bpf.NettbMapCommon, true, func() error { return s.carryCommon(previous, seeds) }},
	} {
		if step.inUse && !previous.canShare(step.name, spec.Maps[step.name]) {
			if err := step.carry(); err != nil {
				return fmt.Errorf("carry over map %s: %w", step.name, err)
			}
		}
	}
	return nil
}

// CatchUp copies what the previous program has charged and counted since Load. Call it just before
// the new program takes over, with the previous set still open.
func (s *Set) CatchUp() error {
	if s.carryAgain == nil {
		return nil
	}
	return s.carryAgain()
}

func (s *Set) carryRuleBuckets(config Config, previous *Set) error {
	for _, rule := range config.Rules {
		if rule.Since == config.Serial {
			continue
		}
		shared, err := previous.ruleBucket(rule.Slot)
		if err == nil {
			err = s.maps[bpf.NettbMapRulePools].Put(rule.Slot, &shared)
		}
		if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return err
		}
	}
	return nil
}

func (s *Set) carryCommon(previous *Set, seeds *flowSeeds) error {
	common, err := previous.common()
	if err != nil {
		return err
	}
	common.FlowSeeds = *seeds
	return s.maps[bpf.NettbMapCommon].Put(uint32(0), &common)
}
