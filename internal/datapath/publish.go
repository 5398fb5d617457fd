package datapath

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// A new policy is taken to be in force this long after it was written.
const publishDelay = 100 * time.Millisecond

// Publish puts config in force in one step: a packet sees all of the old policy or all of the new.
// The config must have the Variant that the program was loaded for.
func (s *Set) Publish(config Config) error {
	if s.layouts[bpf.NettbMapPolicy] != layouts[bpf.NettbMapPolicy] {
		return errors.New("an earlier build's program cannot read this policy: load a new one")
	}
	spec, err := embeddedSpec()
	if err != nil {
		return err
	}
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return err
	}
	all := encodeTerms(config)
	for i := 0; i < len(all) && !config.Exact; i++ {
		grantLeases(&all[i], uint64(cpus))
	}
	arraySpec := spec.Maps[bpf.NettbMapPolicy].InnerMap.Copy()
	arraySpec.MaxEntries = uint32(len(all))
	array, err := ebpf.NewMap(arraySpec)
	if err != nil {
		return fmt.Errorf("make the policy: %w", err)
	}
	defer array.Close()
	if err := fillArray(array, all); err != nil {
		return fmt.Errorf("write the policy: %w", err)
	}
	if err := s.maps[bpf.NettbMapPolicy].Put(uint32(0), array); err != nil {
		return fmt.Errorf("publish the policy: %w", err)
	}
	return nil
}

// PolicyID returns the kernel's id of the policy in force. Each Publish gives a new one.
func (s *Set) PolicyID() (id uint32, err error) {
	if err := s.maps[bpf.NettbMapPolicy].Lookup(uint32(0), &id); err != nil {
		return 0, fmt.Errorf("read the policy: %w", err)
	}
	return id, nil
}

// encodeTerms returns the terms of each slot; slot 0 is for packets that match no rule.
func encodeTerms(config Config) []bpf.NettbTerms {
	bare := bpf.NettbTerms{InForceNs: uint64(Now() + publishDelay)}
	target := bare
	target.Target = encodeBucket(config.Plan.Shared)
	setFlowBucket(&target, config.Plan.PlannedBuckets, 0)
	setRoute(&target, config.Routes, 0)

	all := slices.Repeat([]bpf.NettbTerms{target}, int(config.slots()))
	for i, rule := range config.Plan.Rules {
		slot, terms := config.Rules[i].Slot, target
		terms.Rule = encodeBucket(rule.Shared)
		if rule.Flow.IsOn() {
			setFlowBucket(&terms, rule.PlannedBuckets, slot)
		}
		setRoute(&terms, config.Routes, 1+i)
		if rule.Exempt {
			terms = bare
		}
		all[slot] = terms
	}
	return all
}

func setFlowBucket(terms *bpf.NettbTerms, buckets policy.PlannedBuckets, slot uint32) {
	terms.Flow, terms.Address = encodeBucket(buckets.Flow), bpf.NettbBucket{}
	if !hasAddresses(buckets) {
		return
	}
	terms.Flow, terms.Address = terms.Address, terms.Flow
	terms.AddressSlot, terms.Per = slot, bpf.NettbPerPER_DST
	if buckets.Per.Key == policy.PerSrc {
		terms.Per = bpf.NettbPerPER_SRC
	}
	terms.AddressMask[bpf.NettbFamilyFAMILY_IPV4] = maskWords(buckets.Per.Bits4)
	terms.AddressMask[bpf.NettbFamilyFAMILY_IPV6] = maskWords(buckets.Per.Bits6)
}

func maskWords(bits uint8) [2]uint64 {
	mask := net.CIDRMask(int(bits), 8*net.IPv6len)
	return [2]uint64{binary.NativeEndian.Uint64(mask), binary.NativeEndian.Uint64(mask[8:])}
}

func setRoute(terms *bpf.NettbTerms, routes []Route, index int) {
	if index < len(routes) {
		route := routes[index]
		terms.BulkPriority, terms.SparsePriority, terms.HasLanes = route.Bulk, route.Sparse, uint32(bit(route.HasLanes))
	}
}

// Now reads the clock that the program reads: the time since boot, less any time suspended.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}
