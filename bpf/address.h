/* The table of addresses, for `per` and `share-by`: see table.h. A packet does not hold its entry,
 * which counts nothing. If an idle one is evicted just as a packet finds it, that one packet is
 * charged to the newcomer. */
#pragma once

#include "packet.h"
#include "table.h"

static __always_inline void address_key_of(struct address_key *key, const struct packet *packet,
					   const struct grouping *by)
{
	const struct flow_key *flow = &packet->key;
	const __u64 *words = by->per == PER_SRC ? flow->src : flow->dst;
	const __u64 *mask = flow->family == FAMILY_IPV6 ? by->ipv6_mask : by->ipv4_mask;

	*key = (struct address_key){.grouping = by->id, .per = by->per};
	if (setup.subscriber_side && by->by_subscriber && packet->subscriber) {
		key->per = PER_SUBSCRIBER;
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

static __always_inline __u64 address_id(const struct address_key *key)
{
	return table_mix(0, key->address[0], key->address[0] >> 32) +
	       table_mix(1, key->address[1], key->address[1] >> 32) +
	       table_mix(2, key->grouping, key->family | key->per << 8);
}

static __always_inline struct address *address_spare(__u32 grouping)
{
	struct spare *spare = table_spare(grouping % (1 << GROUPING_SLOT_BITS));

	if (!spare)
		return NULL;
	return grouping >> GROUPING_SLOT_BITS ? &spare->sharing : &spare->address;
}

__noinline int address_inherit(struct address_entry *own, __u64 id)
{
	if (!own)
		return 0;

	const struct params *params = params_at(own->key.grouping % (1 << GROUPING_SLOT_BITS));
	const struct address *spare = address_spare(own->key.grouping);

	if (params && spare)
		table_inherit(TABLE_ADDRESSES, id, &own->address.clock, &spare->clock,
			      params->address.burst, own->seen_ns);
	return 0;
}

/* Returns the index of the address's entry, or NOWHERE. */
static __always_inline __u32 address_make(const struct packet *packet, const struct grouping *by,
					  __u64 id)
{
	__s64 taken = table_take(TABLE_ADDRESSES, id, packet->now_ns);
	struct address_entry *own;

	if (taken >= 0 || !(own = map_at(&addresses, ~taken)))
		return taken;
	wipe(&own->address, sizeof(own->address));
	address_key_of(&own->key, packet, by);
	own->seen_ns = packet->now_ns;
	if (setup.has_addresses)
		address_inherit(own, id);
	table_publish(TABLE_ADDRESSES, ~taken, id, packet->now_ns);
	entry_release(&own->entry);
	return ~taken;
}

__noinline int address_look_up(struct packet *packet, const struct grouping *by)
{
	struct address_key key;

	if (!packet || !by)
		return 0;
	address_key_of(&key, packet, by);

	__u64 id = address_id(&key);
	__u32 index = table_index(table_scatter(id));
	const struct entry *home = map_at(&addresses, index);

	if ((!home || READ_ONCE(home->id) != id) &&
	    (index = table_search(TABLE_ADDRESSES, id)) == NOWHERE)
		index = address_make(packet, by, id);
	packet->address = index;
	packet->grouping = ~by->id;
	return 0;
}

/* Finds or makes the packet's entry under a grouping. That takes more stack than a gate has left,
 * so it is done on the way to the gate. */
static __always_inline void address_prepare(struct packet *packet, const struct grouping *by)
{
	if (by->per != PER_FLOW && packet->grouping != ~by->id)
		address_look_up(packet, by);
}

/* Returns what address_prepare has found, or NULL if the packets are not grouped by address. */
static __always_inline struct address *address_find(const struct packet *packet,
						    const struct grouping *by, struct common *state)
{
	if (by->per == PER_FLOW)
		return NULL;

	struct address_entry *own = map_at(&addresses, packet->address);

	if (unlikely(!own || own->key.grouping != by->id))
		return address_spare(by->id);
	own->seen_ns = packet->now_ns;
	return &own->address;
}
