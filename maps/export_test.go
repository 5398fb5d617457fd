package maps

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"net/netip"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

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
		emptyTable[bpf.NettbFlow](s, bpf.NettbMapFlows),
		emptyTable[bpf.NettbAddressEntry](s, bpf.NettbMapAddresses),
		fillArray(s.maps[bpf.NettbMapSpares], make([]bpf.NettbSpare, s.maps[bpf.NettbMapSpares].MaxEntries())),
		s.prepareRules(config),
		s.Publish(config),
	)
}

func emptyTable[E tableEntry](s *Set, name string) error {
	return withTable(s, name, unix.PROT_READ|unix.PROT_WRITE, func(t table[E]) error {
		t.empty()
		return nil
	})
}

// PassedOnLeases is what the fast path has passed.
func (s *Set) PassedOnLeases() (passed Count, err error) {
	err = s.eachFlow(func(flow *bpf.NettbFlow) { passed = passed.Plus(passedOnLeases(&flow.Lease)) })
	return passed, err
}

// WindOdometers adds to what every flow has passed on the fast path.
func (s *Set) WindOdometers(by Count) error {
	return withArray(s.maps[bpf.NettbMapFlows], unix.PROT_READ|unix.PROT_WRITE, func(flows []bpf.NettbFlow) error {
		for i := range flows {
			if lease, step := &flows[i].Lease, by.Packets<<odometerByteBits+by.Bytes; flows[i].Entry.Id != 0 {
				lease.Odometer, lease.Until = lease.Odometer+step, lease.Until+step
				lease.Passed.Packets, lease.Passed.Bytes = lease.Passed.Packets+by.Packets, lease.Passed.Bytes+by.Bytes
			}
		}
		return nil
	})
}

// HoldFlows has a packet hold each flow's entry for good.
func (s *Set) HoldFlows() error {
	return withArray(s.maps[bpf.NettbMapFlows], unix.PROT_READ|unix.PROT_WRITE, func(flows []bpf.NettbFlow) error {
		for i := range flows {
			flows[i].Entry.State += uint32(bit(flows[i].Entry.Id != 0))
		}
		return nil
	})
}

// SetsOf returns a function that gives an IPv4 flow's two sets, under the secret seeds.
func (s *Set) SetsOf() (func(FlowKey) [2]uint32, error) {
	seeds, err := seedsAfter(s)
	word := func(address netip.Addr) [2]uint64 {
		return [2]uint64{uint64(binary.NativeEndian.Uint32(address.AsSlice()))}
	}
	return func(key FlowKey) [2]uint32 {
		starts, _ := placesOf(seeds.flowID(&bpf.NettbFlowKey{
			Src: word(key.Src), Dst: word(key.Dst), Sport: bits.ReverseBytes16(key.Sport), Dport: bits.ReverseBytes16(key.Dport),
			Family: uint8(bpf.NettbFamilyFAMILY_IPV4), Proto: uint8(key.Proto), HasPorts: 1,
		}), s.maps[bpf.NettbMapFlows].MaxEntries())
		return [2]uint32{starts[0] / tableWays, starts[1] / tableWays}
	}, err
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
	compiled, err := config.object()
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
