package maps

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/maps/internal/prune"
)

// ipsecSection is the map that holds the variables of bpf/ipsec.h.
const ipsecSection = ".data.ipsec"

// Load loads the program for config, with its policy in place. It takes over the buckets,
// counters and flows of previous, which may be nil and stays usable.
func Load(config Config, previous *Set) (*Set, *ebpf.Program, error) {
	if err := config.Check(); err != nil {
		return nil, nil, err
	}
	set := &Set{maps: map[string]*ebpf.Map{}, layouts: layouts}
	program, err := set.load(config, previous)
	if err != nil {
		return nil, nil, errors.Join(err, set.Close())
	}
	return set, program, nil
}

func (s *Set) load(config Config, previous *Set) (*ebpf.Program, error) {
	matchers := compileMatchers(config)
	seeds, err := seedsAfter(previous)
	if err != nil {
		return nil, err
	}
	compiled, err := config.object()
	if err != nil {
		return nil, err
	}
	spec := compiled.specFor(config, matchers)
	if err := compiled.specialize(spec, config, seeds); err != nil {
		return nil, err
	}
	if err := s.makeMaps(spec, config, previous); err != nil {
		return nil, err
	}
	if err := s.prepareRules(config); err != nil {
		return nil, err
	}
	used, err := s.withQuotaTable(spec, config)
	if err == nil {
		used, err = withSubscribers(used, spec, config)
	}
	if err == nil {
		used, err = withParents(used, spec, config)
	}
	if err != nil {
		return nil, err
	}
	used = withArrivals(used, spec, config)
	compiled.restoreMaps(spec)
	// Publishing mostly waits for the kernel, so it runs beside the verifier.
	var publishing errgroup.Group
	publishing.Go(func() error { return s.Publish(config) })
	collection, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{MapReplacements: used})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("load the BPF program: %w", err), publishing.Wait())
	}
	defer collection.Close()
	if err := errors.Join(publishing.Wait(), matchers.write(collection.Maps)); err != nil {
		return nil, err
	}
	if err := s.carryOver(spec, config, previous, seeds); err != nil {
		return nil, err
	}
	if previous != nil {
		s.carryAgain = func() error { return s.carryOver(spec, config, previous, seeds) }
	}
	return collection.DetachProgram(bpf.NettbProgNettb), nil
}

// specFor sizes the maps that the config uses.
func (o object) specFor(config Config, matchers matchers) *ebpf.CollectionSpec {
	spec := o.spec.Copy()
	setup, flows := config.setup(), config.tableEntries()
	size := func(name string, inUse uint8, entries uint32) {
		if inUse != 0 {
			spec.Maps[name].MaxEntries = entries
		} else {
			// The first would take two pages, and the second a cache of entries for each CPU.
			spec.Maps[name].Flags &^= unix.BPF_F_MMAPABLE | unix.BPF_F_NO_PREALLOC
		}
	}
	spec.Maps[bpf.NettbMapPolicy].InnerMap.MaxEntries = config.policyLength()
	size(bpf.NettbMapFlows, setup.KeepsFlows, flows)
	size(bpf.NettbMapFlowSets, setup.KeepsFlows, flows/tableWays)
	size(bpf.NettbMapAddresses, setup.HasAddresses|setup.HasShareBy, flows)
	size(bpf.NettbMapAddressSets, setup.HasAddresses|setup.HasShareBy, flows/tableWays)
	size(bpf.NettbMapSpares, setup.HasFlowBuckets|setup.HasAddresses|setup.HasShareBy, config.slots())
	size(bpf.NettbMapParentFinishes, setup.HasParents&setup.KeepsFlows, flows+1)
	size(bpf.NettbMapRulePools, setup.HasRules, MaxSlot)
	size(bpf.NettbMapRuleTotals, setup.HasRules, MaxSlot)
	size(bpf.NettbMapEdges, setup.HasRules, uint32(len(matchers.edges)))
	size(bpf.NettbMapRuleSets, setup.HasRules, uint32(len(matchers.sets)))
	size(bpf.NettbMapConditions, setup.HasRules, uint32(len(config.Rules)))
	size(bpf.NettbMapCgroups, setup.HasCgroups, uint32(len(config.Rules)))
	if setup.MeetsDecrypted == 0 {
		delete(spec.Maps, ipsecSection)
	}
	return spec
}

// restoreMaps puts back each map that the config has no use for, but that the program still names
// because it was not pruned.
func (o object) restoreMaps(spec *ebpf.CollectionSpec) {
	for _, ins := range spec.Programs[bpf.NettbProgNettb].Instructions {
		if ins.IsLoadFromMap() && spec.Maps[ins.Reference()] == nil {
			spec.Maps[ins.Reference()] = o.spec.Maps[ins.Reference()].Copy()
		}
	}
}

// pruneProgram is a variable so that a test can have it refuse.
var pruneProgram = prune.Program

// specialize sets the program's constants, and cuts it down to what they leave.
func (o object) specialize(spec *ebpf.CollectionSpec, config Config, seeds *flowSeeds) error {
	setup, variable := config.setup(), spec.Variables[bpf.NettbVarSetup]
	setup.HasLeases, setup.AtIngress = bit(config.hasLeases()), bit(config.AtIngress)
	if config.AtIngress && setup.HasCgroups|setup.HasUsers != 0 {
		if err := findSockets(&setup); err != nil {
			return err
		}
	}
	if config.goesByInside() {
		findNAT(&setup)
	}
	if err := errors.Join(variable.Set(setup), spec.Variables[bpf.NettbVarFlowSeeds].Set(seeds),
		spec.Variables[bpf.NettbVarWallOffsetNs].Set(int64(config.Clock.wallOffset))); err != nil {
		return err
	}
	constants := prune.Constants{Section: variable.SectionName, Single: bpf.NettbMapCommon}
	constants.Bytes = slices.Clone(spec.Maps[constants.Section].Contents[0].Value.([]byte))
	for _, each := range spec.Variables {
		if each.SectionName == constants.Section {
			copy(constants.Bytes[each.Offset:], each.Value)
		}
	}
	instructions, err := pruneProgram(o.instructions, constants)
	if errors.Is(err, prune.ErrUnknown) {
		// Another compiler's program is slower as it is, but does the same.
		instructions, err = slices.Clone(o.instructions), nil
	}
	spec.Programs[bpf.NettbProgNettb].Instructions = instructions
	return err
}
