/* What makes a shared clock, which is first in first out, fair and quick. Flows' times are in
 * nanoseconds. The state is advisory and mostly unlocked: the clock alone holds the rate. */
#pragma once

#include "packet.h"

#define MAX_ROUND_NS (4000 * NS_PER_MS)
#define DRAIN_BITS 20

/* HTB keeps its own time, so a departure is only an estimate there. */
#define HTB_LATE_NS (50 * NS_PER_MS)
#define HTB_EARLY_NS (2 * NS_PER_MS)

static __always_inline int queue_is_quiet(const struct flow *flow, __u64 now_ns)
{
	return flow->departs_ns + (setup.waiter == WAITER_HTB ? HTB_LATE_NS : 0) <= now_ns;
}

static __always_inline int queue_may_be_quiet(const struct flow *flow, __u64 now_ns)
{
	return flow->departs_ns <= now_ns + (setup.waiter == WAITER_HTB ? HTB_EARLY_NS : 0);
}

static __always_inline int queue_is_sparse(const struct packet *packet, const struct flow *flow)
{
	return packet->bytes <= SPARSE_BYTES && queue_is_quiet(flow, packet->now_ns);
}

/* Skipping the queue spends a small bucket of its own, or a stream of new flows would take
 * everything. */
static __always_inline int queue_lets_skip(const struct bucket *bucket, struct queue *queue,
					   __u64 now)
{
	clock_adopt(&queue->sparse, bucket->unit, now);
	return !clock_wait(&queue->sparse, bucket->unit, now);
}

static __always_inline void queue_skip(const struct bucket *bucket, struct queue *queue, __u64 cost,
				       __u64 now)
{
	clock_charge(&queue->sparse, bucket->sparse_burst, cost * SPARSE_DIVISOR, now);
}

/* How many flows wait in the queue that limits the packet: those met in a round, which outlasts
 * any one's wait. */
static __always_inline __u32 queue_count_flows(struct queue *queue, struct flow *flow,
					       const struct packet *packet, __u64 wait)
{
	__u64 now_ns = packet->now_ns, round_ns = MIN(2 * wait >> TICK_BITS, MAX_ROUND_NS);
	__u32 *round = &flow->rounds[packet->verdict.limited_by == LEVEL_FLOW   ? 0
				     : packet->verdict.limited_by == LEVEL_RULE ? 1
										: 2];

	if (now_ns > queue->round_ends_ns) {
		queue->flows_before = now_ns - queue->round_ends_ns < round_ns ? queue->flows : 0;
		queue->flows = 0;
		queue->round_ends_ns = now_ns + round_ns;
	}
	if (*round != (__u32)queue->round_ends_ns) {
		*round = queue->round_ends_ns;
		__sync_fetch_and_add(&queue->flows, 1);
	}
	return MAX(queue->flows, queue->flows_before);
}

/* A flow that finds the queue full still counts, so that one which has filled it must make way. */
__noinline int queue_turn_away(const struct bucket *bucket, struct queue *queue, struct flow *flow,
			       const struct packet *packet)
{
	if (bucket && queue && flow && packet && bucket->share)
		queue_count_flows(queue, flow, packet, bucket->queue);
	return 0;
}

/* The bytes of the flow's waiting packets, taken to drain evenly until the last of them leaves. */
static __always_inline __u64 queue_backlog(const struct flow *flow, __u64 now_ns)
{
	__u64 departs = READ_ONCE(flow->departs_ns), since = READ_ONCE(flow->backlog_at_ns);

	if (departs <= now_ns || departs <= since)
		return 0;
	return flow->backlog * (((departs - now_ns) << DRAIN_BITS) / (departs - since)) >>
	       DRAIN_BITS;
}

/* What a flow may own. It shrinks as the queue fills, which keeps room for those that own none. */
static __always_inline __u64 queue_share(const struct bucket *bucket, __u32 flows, __u64 wait)
{
	return flows <= 1 ? bucket->lone_share : MIN(bucket->share, bucket->queue - wait);
}

/* What is held against that share. Among several flows the packet itself counts, or those with
 * larger packets would own more. A flow that is alone may always have a few offloaded packets
 * waiting, as TCP stalls after a drop with nothing behind it. */
static __always_inline __u64 queue_claim(const struct packet *packet, __u32 flows, __u64 owned,
					 __u64 cost)
{
	if (flows > 1)
		return owned ? owned + cost : 0;
	return packet->segments > 1 ? owned - MIN(owned, 2 * cost) : owned;
}

/* A flow need not wait for its place in line longer than an equal share of the rate would take.
 * It is charged all the same, so those that keep more in the queue make way. */
static __always_inline __u64 queue_fair_wait(const struct flow *flow, __u32 flows, __u64 cost,
					     __u64 wait, __u64 now_ns)
{
	__u64 ahead = flow->departs_ns > now_ns ? (flow->departs_ns - now_ns) << TICK_BITS : 0;

	if (flows <= 1 || ahead >= wait || cost >= (wait - ahead) / flows)
		return wait;
	return ahead + cost * flows;
}

/* Puts the packet in the queue of the bucket that holds it longest, and returns its wait. A flow
 * past half its share is marked, and past all of it dropped, though not before one mark.
 * A 5-tuple's own bucket has no shared queue. */
__noinline __u64 queue_join(const struct bucket *bucket, struct queue *queue, struct flow *flow,
			    struct packet *packet, __u64 wait)
{
	if (!bucket || !flow || !packet || !bucket->share)
		return wait;

	struct verdict *verdict = &packet->verdict;
	__u64 now_ns = packet->now_ns;
	__u64 backlog = queue_backlog(flow, now_ns);
	__u64 owned = bucket_cost(bucket->unit, bucket->per_packet
							? backlog * packet->segments / packet->bytes
							: backlog);
	__u64 cost = packet_cost(packet, bucket, bucket->unit);
	__u32 flows = queue ? queue_count_flows(queue, flow, packet, wait + bucket->share) : 1;
	__u64 share = queue_share(bucket, flows, wait);

	owned = MIN(owned, wait);

	__u64 claim = queue_claim(packet, flows, owned, cost);

	verdict->marked = claim > share / 2 && packet->ecn && !setup.observes;
	verdict->dropped = claim > share && (!verdict->marked || flow->warned);
	flow->warned = verdict->marked;
	if (verdict->dropped)
		return 0;
	flow->backlog = backlog + packet->bytes;
	flow->backlog_at_ns = now_ns;
	return queue_fair_wait(flow, flows, cost, wait, now_ns);
}
