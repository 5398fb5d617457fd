package maps

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"net"
	"slices"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// The table of addresses serves each slot in three ways, told apart by the bits above the slot.
const (
	ownsBuckets     = 0 << 16
	dividesItsRate  = 1 << 16
	dividesItsShare = 2 << 16
)

var perKeys = map[policy.PerKey]bpf.NettbPer{
	policy.PerSrc: bpf.NettbPerPER_SRC, policy.PerDst: bpf.NettbPerPER_DST,
	policy.PerSrcMAC: bpf.NettbPerPER_SRC_MAC, policy.PerDstMAC: bpf.NettbPerPER_DST_MAC,
}

// encodeParams returns the parameters of each slot; slot 0 is for packets that match no rule.
func encodeParams(config Config) []bpf.NettbParams {
	resolved, shares := config.Resolved, encodeShares(config)
	bare := bpf.NettbParams{InForceNs: uint64(Now() + publishDelay)}
	target := bare
	target.HasPlans = uint16(bit(config.hasSubscribers()))
	target.Target, target.Sites, target.Group = encodeBucket(resolved.Shared), uint64(config.SiteTree()), uint64(config.groupTree())
	target.TargetBy = config.encodeShareBy(resolved.ShareBy, dividesItsShare)
	shares.enter(&target, policy.Top, 0)
	setFlowBucket(&target, resolved.ResolvedBuckets, 0)
	setRoute(&target, config.Routes, 0)
	target.Rates = digestRates(&target)

	all, nesting := slices.Repeat([]bpf.NettbParams{target}, int(config.slots())), resolved.Nesting()
	for _, i := range nesting.ParentsFirst() {
		rule, slot, parent := resolved.Rules[i], config.Rules[i].Slot, config.SlotAt(nesting[i])
		params := all[parent]
		params.Parent, params.Level, params.RuleBy = uint16(parent), params.Level+1, bpf.NettbGrouping{}
		if params.Rule = encodeBucket(rule.Shared); rule.Shared.Waits() {
			params.RuleBy = config.encodeShareBy(rule.ShareBy, slot|dividesItsRate)
		}
		if shares.enter(&params, i, slot) {
			params.TargetBy = config.encodeShareBy(rule.ShareBy, slot|dividesItsShare)
		}
		if rule.Flow.IsOn() {
			setFlowBucket(&params, rule.ResolvedBuckets, slot)
			params.HasRuleFlow = uint32(params.HasPlans)
		}
		setRoute(&params, config.Routes, 1+i)
		params.IsFree = uint16(bit(rule.Quota.Free))
		if rule.Exempt {
			params = bare
		}
		params.Rates = digestRates(&params)
		all[slot] = params
	}
	linkDeferredRules(all, config.deferredRules())
	return withQuotas(config, all)
}

func setFlowBucket(params *bpf.NettbParams, buckets policy.ResolvedBuckets, slot uint32) {
	params.Flow, params.Address = encodeBucket(buckets.Flow), bpf.NettbBucket{}
	if hasAddresses(buckets) {
		params.Flow, params.Address = params.Address, params.Flow
		params.Per = encodeGrouping(buckets.Per, slot|ownsBuckets)
	}
}

func encodeGrouping(per policy.Per, id uint32) bpf.NettbGrouping {
	return bpf.NettbGrouping{Ipv4Mask: maskWords(per.Bits4), Ipv6Mask: maskWords(per.Bits6), Per: uint16(perKeys[per.Key]), Id: id}
}

func maskWords(bits uint8) [2]uint64 {
	mask := net.CIDRMask(int(bits), 8*net.IPv6len)
	return [2]uint64{binary.NativeEndian.Uint64(mask), binary.NativeEndian.Uint64(mask[8:])}
}

func setRoute(params *bpf.NettbParams, routes []Route, index int) {
	if index < len(routes) {
		route := routes[index]
		params.BulkClass, params.SparseClass, params.HasLanes = route.Bulk, route.Sparse, uint32(bit(route.HasLanes))
	}
}

// digestRates changes with whatever may shorten a packet's wait. It goes on from the parent's.
func digestRates(params *bpf.NettbParams) uint32 {
	digest := fnv.New32a()
	fmt.Fprintln(digest, params.Rates)
	for _, bucket := range []bpf.NettbBucket{params.Flow, params.Address, params.Rule, params.Target} {
		fmt.Fprintln(digest, bucket.Unit, bucket.Queue, bucket.PeakUnit)
	}
	return digest.Sum32() | 1
}
