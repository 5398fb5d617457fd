/* The counters. Totals belong to one CPU; a flow can be on several at once. */
#pragma once

#include "packet.h"

/* For this long after a drop, a delay does not change what a flow is said to be limited by. */
#define DROP_MEMORY_NS (250 * NS_PER_MS)

static __always_inline void count_add(__u64 *counter, __u64 amount, int is_shared)
{
	if (is_shared)
		__sync_fetch_and_add(counter, amount);
	else
		*counter += amount;
}

static __always_inline void count_packet(struct count *count, const struct packet *packet,
					 int is_shared)
{
	count_add(&count->packets, packet->segments, is_shared);
	count_add(&count->bytes, packet->bytes, is_shared);
}

static __always_inline void count_verdict(struct counters *counters, const struct packet *packet,
					  int is_shared)
{
	const struct verdict *verdict = &packet->verdict;

	if (verdict->dropped)
		count_packet(setup.observes ? &counters->would_drop : &counters->dropped, packet,
			     is_shared);
	if (!verdict->dropped || setup.observes)
		count_packet(&counters->passed, packet, is_shared);
	if (!setup.qdisc || !verdict->wait_ns)
		return;
	count_packet(setup.observes ? &counters->would_delay : &counters->delayed, packet,
		     is_shared);
	if (verdict->marked)
		count_add(&counters->marked, packet->segments, is_shared);
}

/* A bucket that drops a flow's packets is what holds it back, even if another delays the rest. */
static __always_inline void count_flow(struct flow *flow, const struct packet *packet)
{
	const struct verdict *verdict = &packet->verdict;

	count_verdict(&flow->counters, packet, 1);
	flow->seen_ns = packet->now_ns;
	if (!verdict->limited_by || (!verdict->dropped && flow->was_dropped &&
				     packet->now_ns - flow->limited_ns < DROP_MEMORY_NS))
		return;
	flow->limited_by = verdict->limited_by;
	flow->was_dropped = verdict->dropped;
	flow->limited_ns = packet->now_ns;
}
