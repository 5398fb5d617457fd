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

static __always_inline struct queue *flow_peer(const struct flow_key *flow,
					       const struct class *class, struct common *state)
{
	const __u64 *address = class->per == PER_SRC ? flow->src : flow->dst;
	const __u64 *mask =
		class->peer_mask[flow->family == FAMILY_IPV6 ? FAMILY_IPV6 : FAMILY_IPV4];
	struct peer_key key = {
		.address = {address[0] & mask[0], address[1] & mask[1]},
		.slot = class->peer_slot,
		.family = flow->family,
		.per = class->per,
	};
	struct queue *peer = bpf_map_lookup_elem(&peers, &key);

	if (peer)
		return peer;
	bpf_map_update_elem(&peers, &key, &state->blank_peer, BPF_NOEXIST);
	peer = bpf_map_lookup_elem(&peers, &key);
	return peer ? peer : &state->spare_peer;
}
