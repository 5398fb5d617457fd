package maps

import (
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
)

// A new policy is taken to be in force this long after it was written.
const publishDelay = 100 * time.Millisecond

// Publish puts config in force in one step: a packet sees all of the old policy or all of the new.
// The config must have the Variant that the program was loaded for.
func (s *Set) Publish(config Config) error {
	if s.layouts[bpf.NettbMapPolicy] != layouts[bpf.NettbMapPolicy] {
		return errors.New("an earlier build's program cannot read this policy: load a new one")
	}
	compiled, err := config.object()
	if err != nil {
		return err
	}
	all := config.leasedParams()
	arraySpec := compiled.spec.Maps[bpf.NettbMapPolicy].InnerMap.Copy()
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

// Now reads the clock that the program reads: the time since boot, less any time suspended.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}
