/* The tables of flows and of addresses. An entry can be evicted and reused while a packet still
 * points at it, which at worst charges that one packet to the wrong flow. */
#pragma once

#include "maps.h"

/* Returns NULL if the table has no entry to give. */
static __always_inline struct flow *flow_find(const struct flow_key *key, struct common *state,
					      struct tally *total)
{
	struct flow *flow = bpf_map_lookup_elem(&flows, key);

	if (flow)
		return flow;
	if (!bpf_map_update_elem(&flows, key, &state->blank_flow, BPF_NOEXIST))
		total->flows_created++;
	return bpf_map_lookup_elem(&flows, key);
}

static __always_inline struct queue *flow_address(const struct flow_key *flow,
						  const struct terms *terms, struct common *state)
{
	const __u64 *words = terms->per == PER_SRC ? flow->src : flow->dst;
	const __u64 *mask =
		terms->address_mask[flow->family == FAMILY_IPV6 ? FAMILY_IPV6 : FAMILY_IPV4];
	struct address_key key = {
		.address = {words[0] & mask[0], words[1] & mask[1]},
		.slot = terms->address_slot,
		.family = flow->family,
		.per = terms->per,
	};
	struct queue *address = bpf_map_lookup_elem(&addresses, &key);

	if (address)
		return address;
	bpf_map_update_elem(&addresses, &key, &state->blank_address, BPF_NOEXIST);
	address = bpf_map_lookup_elem(&addresses, &key);
	return address ? address : &state->spare_address;
}
