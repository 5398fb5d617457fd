package maps

import (
	"fmt"
	"math/rand/v2"

	"github.com/nettb/nettb/bpf"
)

// flowSeeds key the hash that names flows in the table.
type flowSeeds [len(bpf.NettbCommon{}.FlowSeeds)]uint64

// seedsAfter returns the seeds of the previous maps, or else new ones. The generator is ChaCha8,
// seeded by the kernel.
func seedsAfter(previous *Set) (*flowSeeds, error) {
	var seeds flowSeeds
	if previous != nil {
		common, err := previous.common()
		if err != nil {
			return nil, fmt.Errorf("read map %s: %w", bpf.NettbMapCommon, err)
		}
		seeds = common.FlowSeeds
	}
	if seeds == (flowSeeds{}) {
		for i := range seeds {
			seeds[i] = rand.Uint64()
		}
	}
	return &seeds, nil
}

// id is flow_id of bpf/flow.h, by which the program finds the flows that were copied for it.
func (seeds *flowSeeds) id(key *bpf.NettbFlowKey) uint64 {
	mix := func(pair int, a, b uint64) uint64 {
		return (seeds[2*pair] + uint64(uint32(a))) * (seeds[2*pair+1] + uint64(uint32(b)))
	}
	id := mix(0, key.Src[0], key.Dst[0]) +
		mix(1, uint64(key.Sport)|uint64(key.Dport)<<16, uint64(key.Proto)|uint64(key.Family)<<8|uint64(key.HasPorts)<<16)
	if bpf.NettbFamily(key.Family) != bpf.NettbFamilyFAMILY_IPV6 {
		return id
	}
	return id + mix(2, key.Src[0]>>32, key.Dst[0]>>32) + mix(3, key.Src[1], key.Dst[1]) + mix(4, key.Src[1]>>32, key.Dst[1]>>32)
}
