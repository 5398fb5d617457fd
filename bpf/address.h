/* The LRU hash table of addresses, for `per` and `share-by`. An entry can be evicted and reused
 * while a packet still points at it, which at worst charges that one packet to the wrong address.
 */
#pragma once

#include "packet.h"

static __always_inline void address_key_of(struct address_key *key, const struct packet *packet,
					   const struct grouping *by)
{
	const struct flow_key *flow = &packet->key;
	const __u64 *words = by->per == PER_SRC ? flow->src : flow->dst;
	const __u64 *mask = flow->family == FAMILY_IPV6 ? by->ipv6_mask : by->ipv4_mask;

	*key = (struct address_key){.grouping = by->id, .per = by->per};
	if (setup.subscriber_side && by->per == PER_SUBSCRIBER) {
		key->address[0] = packet->subscriber;
		return;
	}
	if (setup.has_macs && by->per >= PER_SRC_MAC) {
		key->address[0] = by->per == PER_SRC_MAC ? packet->src_mac : packet->dst_mac;
		return;
	}
	key->address[0] = words[0] & mask[0];
	key->address[1] = words[1] & mask[1];
	key->family = flow->family;
	if (packet->inside && by->per == (setup.at_ingress ? PER_DST : PER_SRC))
		key->address[0] = packet->inside & mask[0];
}

/* Returns NULL if the packets are not grouped by address. */
static __always_inline struct address *address_find(const struct packet *packet,
						    const struct grouping *by, struct common *state)
{
	struct address_key key;
	struct address *address;

	if (by->per == PER_FLOW)
		return NULL;
	address_key_of(&key, packet, by);
	if ((address = bpf_map_lookup_elem(&addresses, &key)))
		return address;
	bpf_map_update_elem(&addresses, &key, &state->blank_address, BPF_NOEXIST);
	address = bpf_map_lookup_elem(&addresses, &key);
	return address ? address : &state->spare_address;
}
