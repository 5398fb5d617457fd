/* Hands a packet that has been admitted to the qdisc in which it waits. */
#pragma once

#include "queue.h"

/* A stamp further ahead than this is on another clock. */
#define MAX_STAMP_AHEAD_NS (2 * 3600 * 1000 * NS_PER_MS)

/* Gives the flow the leaf that has rested longest. */
__noinline int depart_pick_lane(const struct pool *pool, struct flow *flow)
{
	__u64 oldest = ~0ULL;

	if (!pool || !flow)
		return 0;
	/* With the lane in the low bits, one minimum finds it. */
#pragma unroll
	for (int lane = 0; lane < LANES; lane++)
		oldest = MIN(oldest, pool->lane_used_ns[lane] * LANES + lane);
	flow->lane = oldest % LANES;
	return 0;
}

/* HTB serves its leaves in turn. A flow keeps its leaf while it may have packets there, or nobody
 * else has used it. */
static __always_inline __u32 depart_lane(struct pool *pool, struct flow *flow, __u64 now_ns,
					 __u64 departs_ns)
{
	if (queue_is_quiet(flow, now_ns) &&
	    (!flow->departs_ns || pool->lane_used_ns[flow->lane % LANES] != flow->departs_ns))
		depart_pick_lane(pool, flow);

	__u32 lane = flow->lane % LANES;

	pool->lane_used_ns[lane] = departs_ns;
	return lane;
}

/* Notes when the packet will leave and, under HTB, chooses its class. */
static __always_inline void depart_plan(struct packet *packet, const struct terms *terms,
					struct pool *pool, struct flow *flow)
{
	struct verdict *verdict = &packet->verdict;
	__u64 departs_ns = packet->now_ns + verdict->wait_ns;

	if (setup.waiter == WAITER_FQ) {
		if (verdict->wait_ns)
			flow->departs_ns = departs_ns;
		return;
	}
	if (terms->sparse_priority && verdict->skipped) {
		verdict->priority = terms->sparse_priority;
		return;
	}
	verdict->priority = terms->bulk_priority;
	if (terms->has_lanes)
		verdict->priority += depart_lane(pool, flow, packet->now_ns, departs_ns);
	flow->departs_ns = departs_ns;
}

/* The helper tells the kernel that this is a time to leave, which a receiver on this machine would
 * otherwise be given as the time of arrival. It takes only IP packets. */
static __always_inline void depart_stamp(struct __sk_buff *skb, __u64 departs_ns)
{
	if (bpf_skb_set_tstamp(skb, departs_ns, BPF_SKB_TSTAMP_DELIVERY_MONO))
		skb->tstamp = departs_ns;
}

/* TCP paces itself with the same stamp that fq reads, so the later one stays. */
static __always_inline void depart(struct __sk_buff *skb, const struct packet *packet)
{
	const struct verdict *verdict = &packet->verdict;
	__u64 departs_ns = packet->now_ns + verdict->wait_ns;

	if (setup.waiter == WAITER_HTB)
		skb->priority = verdict->priority;
	if (setup.waiter == WAITER_FQ && verdict->wait_ns &&
	    skb->tstamp - departs_ns > MAX_STAMP_AHEAD_NS)
		depart_stamp(skb, departs_ns);
	if (setup.waiter && verdict->marked)
		bpf_skb_ecn_set_ce(skb);
}
