/* The table of flows: see table.h. A packet on the general path holds its flow's entry, so it is
 * never counted under another flow's name. */
#pragma once

#include "packet.h"
#include "table.h"

static __always_inline __u64 flow_id(const struct flow_key *key)
{
	__u64 id = table_mix(0, key->src[0], key->dst[0]) +
		   table_mix(1, key->sport | (__u32)key->dport << 16,
			     key->proto | key->family << 8 | key->has_ports << 16);

	if (key->family != FAMILY_IPV6)
		return id;
	return id + table_mix(2, key->src[0] >> 32, key->dst[0] >> 32) +
	       table_mix(3, key->src[1], key->dst[1]) +
	       table_mix(4, key->src[1] >> 32, key->dst[1] >> 32);
}

/* Returns the index of the flow's entry, which it holds, or NOWHERE. */
__noinline __u32 flow_make(const struct packet *packet, __u64 id)
{
	struct cpu_totals *total = map_at(&totals, 0);

	if (!packet || !total)
		return NOWHERE;

	__s64 taken = table_take(TABLE_FLOWS, id, packet->now_ns);
	__u32 index = taken < 0 ? ~taken : taken;
	struct flow *flow = map_at(&flows, index);

	if (!flow || taken >= 0)
		return flow && entry_hold(&flow->entry, id) ? index : NOWHERE;

	/* The odometer runs on from one flow to the next. This step fails the swap of any packet of
	 * the last flow that is still on the fast path. */
	__u64 reading = __sync_fetch_and_add(&flow->lease.odometer, 1) + 1;

	wipe(&flow->lease.until, sizeof(*flow) - offsetof(struct flow, lease.until));
	flow->seen_ns = flow->matched = 0;
	flow->lease.until = flow->lease.start = reading;
	flow->key = packet->key;
	table_publish(TABLE_FLOWS, index, id, packet->now_ns);
	total->flows_created++;
	return index;
}

/* Returns the entry for a rule's flows that have none. */
static __always_inline struct flow *flow_spare(__u32 slot)
{
	struct spare *spare = table_spare(slot);

	if (!spare)
		return NULL;
	if (setup.hands_back)
		spare->flow.was_refused = 0; /* that was another socket's packet */
	return &spare->flow;
}

static __always_inline int flow_is_spare(const struct flow *flow)
{
	return !flow->entry.id;
}

/* Returns the flow's entry, to be released, or a spare if the table has none to give. */
static __always_inline struct flow *flow_hold(const struct packet *packet)
{
	__u64 id = flow_id(&packet->key);
	struct flow *flow = table_find(&flows, TABLE_FLOWS, id);

	if (unlikely(!flow || !entry_hold(&flow->entry, id)))
		return map_at(&flows, flow_make(packet, id)) ?: flow_spare(0);
	return flow;
}

__noinline int flow_find_finishes(struct packet *packet, const struct flow *flow)
{
	struct parent_finishes *own;

	if (!packet || !flow || flow_is_spare(flow))
		return 0;
	packet->finishes = table_search(TABLE_FLOWS, flow->entry.id) + 1;
	if (!flow->seen_ns && (own = map_at(&parent_finishes, packet->finishes)))
		wipe(own, sizeof(*own));
	return 0;
}

/* Call it for an entry's first packet, once that has its rule. */
__noinline int flow_inherit(struct flow *flow, const struct params *params, __u32 slot,
			    __u64 now_ns)
{
	const struct spare *spare = table_spare(slot);

	if (flow && params && spare)
		table_inherit(TABLE_FLOWS, flow->entry.id, &flow->clock, &spare->flow.clock,
			      params->flow.burst, now_ns);
	return 0;
}
