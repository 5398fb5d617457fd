/* The table of flows: an LRU hash table, keyed by a universal hash. An entry can be evicted and
 * reused while a packet still points at it, which at worst charges that one packet to the wrong
 * flow. */
#pragma once

#include "maps.h"

static __always_inline __u64 flow_mix(int pair, __u32 a, __u32 b)
{
	return (flow_seeds[2 * pair] + a) * (flow_seeds[2 * pair + 1] + b);
}

/* A flow's key in the table. The kernel hashes and compares 8 bytes much faster than 40, and one
 * table serves both families. This is pair-multiply hashing with secret seeds: whoever chooses two
 * flows, they share an id with a chance of at most 2^-32, and typically 2^-64. Go has a copy. */
static __always_inline __u64 flow_id(const struct flow_key *key)
{
	__u64 id = flow_mix(0, key->src[0], key->dst[0]) +
		   flow_mix(1, key->sport | (__u32)key->dport << 16,
			    key->proto | key->family << 8 | key->has_ports << 16);

	if (key->family != FAMILY_IPV6)
		return id;
	return id + flow_mix(2, key->src[0] >> 32, key->dst[0] >> 32) +
	       flow_mix(3, key->src[1], key->dst[1]) +
	       flow_mix(4, key->src[1] >> 32, key->dst[1] >> 32);
}

/* Returns NULL if the table has no entry to give. */
static __always_inline struct flow *flow_find(const struct flow_key *key, struct common *state,
					      struct cpu_totals *total)
{
	__u64 id = flow_id(key);
	struct flow *flow = bpf_map_lookup_elem(&flows, &id);

	if (flow)
		return flow;
	if (!bpf_map_update_elem(&flows, &id, &state->blank_flow, BPF_NOEXIST))
		total->flows_created++;
	return bpf_map_lookup_elem(&flows, &id);
}
