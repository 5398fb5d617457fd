package maps

import (
	"cmp"
	"encoding/binary"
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
const settling = 100 * time.Millisecond

// Publish puts config in force in one step: a packet sees all of the old policy or all of the new.
// The config must have the Shape that the program was loaded for.
func (s *Set) Publish(config Config) error {
	spec, err := embeddedSpec()
	if err != nil {
		return err
	}
	classes, err := encodeClasses(config)
	if err != nil {
		return err
	}
	arraySpec := spec.Maps[bpf.NettbMapPolicy].InnerMap.Copy()
	arraySpec.MaxEntries = uint32(len(classes))
	array, err := ebpf.NewMap(arraySpec)
	if err != nil {
		return fmt.Errorf("make the policy: %w", err)
	}
	defer array.Close()
	if err := fillArray(array, classes); err != nil {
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

// encodeClasses returns the class of each slot; slot 0 is for packets that match no rule.
func encodeClasses(config Config) ([]bpf.NettbClass, error) {
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return nil, err
	}
	if config.Exact {
		cpus = 0
	}
	bare := bpf.NettbClass{SettledNs: uint64(Now() + settling)}
	targetLeaves, ruleLeaves := config.Leaves()
	target := bare
	target.Target = encodeTarget(config.Plan.Shared, uint64(cpus))
	setFlowBucket(&target, config.Plan.PlannedBuckets, 0)
	setLeaves(&target, targetLeaves)

	classes := slices.Repeat([]bpf.NettbClass{target}, int(config.slots()))
	for i, rule := range config.Plan.Rules {
		slot, class := config.Rules[i].Slot, target
		class.Rule = encodeBucket(rule.Shared)
		if rule.Flow.IsOn() {
			setFlowBucket(&class, rule.PlannedBuckets, slot)
		}
		setLeaves(&class, cmp.Or(ruleLeaves[i], targetLeaves))
		if rule.Exempt {
			class = bare
		}
		classes[slot] = class
	}
	return classes, nil
}

func setFlowBucket(class *bpf.NettbClass, buckets policy.PlannedBuckets, slot uint32) {
	class.Flow, class.Peer = encodeBucket(buckets.Flow), bpf.NettbBucket{}
	if !hasPeers(buckets) {
		return
	}
	class.Flow, class.Peer = class.Peer, class.Flow
	class.PeerSlot, class.Per = slot, bpf.NettbPerPER_DST
	if buckets.Per.Key == policy.PerSrc {
		class.Per = bpf.NettbPerPER_SRC
	}
	class.PeerMask[bpf.NettbFamilyFAMILY_IPV4] = maskWords(buckets.Per.Bits4)
	class.PeerMask[bpf.NettbFamilyFAMILY_IPV6] = maskWords(buckets.Per.Bits6)
}

func maskWords(bits uint8) [2]uint64 {
	mask := net.CIDRMask(int(bits), 8*net.IPv6len)
	return [2]uint64{binary.NativeEndian.Uint64(mask), binary.NativeEndian.Uint64(mask[8:])}
}

func setLeaves(class *bpf.NettbClass, leaves Leaves) {
	class.BulkPriority, class.SparsePriority = leaves.Bulk, leaves.Sparse
	class.HasLanes = uint32(bit(leaves.Lanes > 1))
}

// Now reads the clock that the program reads: the time since boot, less any time suspended.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}
