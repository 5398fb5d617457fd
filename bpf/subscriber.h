/* Finds a packet's subscriber by its MAC address, or else by longest-prefix match. */
#pragma once

#include "flow.h"
#include "packet.h"

static __always_inline struct subscriber *subscriber_of(const struct packet *packet)
{
	__u32 row = packet->subscriber;
	void *page = row ? map_at(&subscriber_pages, row / PAGE_ROWS) : NULL;

	return page ? map_at(page, row % PAGE_ROWS) : NULL;
}

static __always_inline struct subscriber_direction *subscriber_direction(struct subscriber *of)
{
	return setup.subscriber_side == PER_SRC ? &of->up : &of->down;
}

static __always_inline __u64 subscriber_site(const struct packet *packet)
{
	const struct subscriber *subscriber = subscriber_of(packet);

	return subscriber ? subscriber->site : 0;
}

/* Returns the row that has an address, or 0. */
__noinline __u32 subscriber_row(__u32 family, __u64 first, __u64 second)
{
	struct subscriber_prefix key = {8 * (sizeof(key.family) + sizeof(key.address)),
					family,
					{first, first >> 32, second, second >> 32}};
	const __u32 *owner = bpf_map_lookup_elem(&subscriber_owners, &key);

	return owner ? *owner % (1 << OWNER_ROW_BITS) : 0;
}

/* Sets packet->subscriber. The search for the longest prefix is slow, so a flow remembers the row,
 * in one word with a digest of all that it depends on. The address is part of that, as a spare
 * entry serves many flows. */
__noinline int subscriber_find(struct packet *packet, struct flow *flow)
{
	const struct subscriber_head *head = map_at(&subscriber_head, 0);

	if (!packet || !flow || !head || !packet->key.family)
		return 0;

	const __u64 *address = setup.subscriber_side == PER_SRC ? packet->key.src : packet->key.dst;
	__u64 mac = setup.subscriber_side == PER_SRC ? packet->src_mac : packet->dst_mac;
	__u64 mixed = table_mix(0, address[0], address[0] >> 32) +
		      table_mix(1, address[1], address[1] >> 32) + table_mix(2, mac, mac >> 32);
	__u32 version = READ_ONCE(head->version) + setup.generation * GOLDEN_32;
	__u64 inputs = (mixed + ((__u64)version << 32)) >> OWNER_ROW_BITS << OWNER_ROW_BITS;
	__u64 row = READ_ONCE(flow->subscriber) ^ inputs;

	if (row >> OWNER_ROW_BITS) {
		row = mac ? subscriber_row(OWNER_IS_MAC, mac, 0) : 0;
		if (!row)
			row = subscriber_row(packet->key.family, address[0], address[1]);
		flow->subscriber = inputs | row;
	}
	packet->subscriber = row;
	return 0;
}
