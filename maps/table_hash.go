package maps

import (
	"fmt"
	"math/rand/v2"

	"github.com/nettb/nettb/bpf"
)

// flowSeeds key the hash that names flows and addresses in their tables.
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

// The rest is a copy of the program's hashing, by which it finds the entries that were carried over for it.

func (seeds *flowSeeds) mix(pair int, a, b uint64) uint64 {
	return (seeds[2*pair] + uint64(uint32(a))) * (seeds[2*pair+1] + uint64(uint32(b)))
}

// flowID is flow_id of bpf/flow.h.
func (seeds *flowSeeds) flowID(key *bpf.NettbFlowKey) uint64 {
	id := seeds.mix(0, key.Src[0], key.Dst[0]) +
		seeds.mix(1, uint64(key.Sport)|uint64(key.Dport)<<16, uint64(key.Proto)|uint64(key.Family)<<8|uint64(key.HasPorts)<<16)
	if bpf.NettbFamily(key.Family) != bpf.NettbFamilyFAMILY_IPV6 {
		return id
	}
	return id + seeds.mix(2, key.Src[0]>>32, key.Dst[0]>>32) + seeds.mix(3, key.Src[1], key.Dst[1]) + seeds.mix(4, key.Src[1]>>32, key.Dst[1]>>32)
}

// addressID is address_id of bpf/address.h.
func (seeds *flowSeeds) addressID(key *bpf.NettbAddressKey) uint64 {
	return seeds.mix(0, key.Address[0], key.Address[0]>>32) + seeds.mix(1, key.Address[1], key.Address[1]>>32) +
		seeds.mix(2, uint64(key.Grouping), uint64(key.Family)|uint64(key.Per)<<8)
}

// placesOf returns an index in each of an id's two sets, its home first, and its tag. See bpf/table.h.
func placesOf(id uint64, entries uint32) (starts [2]uint32, tag uint8) {
	const golden64 = 0x9e3779b97f4a7c15
	scatter := func(x uint64) uint64 { return (x ^ x>>32) * golden64 }
	index := func(hash uint64) uint32 { return uint32(hash >> 32 * uint64(entries) >> 32) }
	hash := scatter(id)
	return [2]uint32{index(hash), index(scatter(hash))}, uint8(hash>>24) | 1
}
