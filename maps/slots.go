package maps

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
)

// prepareRules gives each rule its bucket and counters: empty ones if the rule is new.
func (s *Set) prepareRules(config Config) error {
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return err
	}
	perCPU := make([]bpf.NettbCpuTotals, cpus)
	for _, rule := range config.Rules {
		flags := ebpf.UpdateNoExist
		if rule.Since == config.Serial {
			flags = ebpf.UpdateAny
		}
		for _, err := range []error{
			s.maps[bpf.NettbMapRulePools].Update(rule.Slot, &bpf.NettbSharedBucket{}, flags),
			s.maps[bpf.NettbMapRuleTotals].Update(rule.Slot, perCPU, flags),
		} {
			if err != nil && !errors.Is(err, ebpf.ErrKeyExist) {
				return fmt.Errorf("make a rule's counters: %w", err)
			}
		}
	}
	return nil
}
