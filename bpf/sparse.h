/* FQ-CoDel's sparse flow optimisation (RFC 8290), with a token bucket to bound it.
 *
 * Lets the small packets of quiet flows past a queue, or through a policer that is in debt. They
 * are charged like any other. They also spend a small allowance, or a stream of new flows would
 * take everything. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>

#include "queue.h"

/* A flow is steady after this many more packets that followed a gap than packets that did not. */
#define SPARSE_GAP_NS (5 * NS_PER_MS)
#define STEADY_STREAK 3
#define LONGEST_STREAK 8
/* Bulk traffic fills its packets: even QUIC's least is this. */
#define FULL_BYTES 1200

/* A policer has an allowance for this long after it has dropped a large packet. */
#define BULK_MEMORY ((1000 * NS_PER_MS) << TICK_BITS)
/* One flow may take a quarter of that allowance, and a few packets at once. */
#define POLICED_FLOW_DIVISOR (4 * POLICED_DIVISOR)
#define POLICED_FLOW_BURST 3

/* Whether the packet is TCP with no data, or no more than fits in Ethernet's padding. */
static __always_inline int sparse_is_ack(const struct packet *packet)
{
	return packet->key.proto == IPPROTO_TCP && packet->bytes <= MAX(packet->headers, ETH_ZLEN);
}

/* Notes whether the packet is small, and surely overtakes none of its flow's data. */
static __always_inline void sparse_note(struct packet *packet, struct backlog *backlog)
{
	__u64 gone_ns = setup.qdisc == QDISC_HTB ? backlog->quiet_ns : backlog->departs_ns;

	if (packet->bytes > SPARSE_BYTES || packet->now_ns < gone_ns)
		return;

	int follows_gap = packet->now_ns >= backlog->departs_ns + SPARSE_GAP_NS;
	int streak = backlog->streak + (follows_gap ? 1 : -1);

	if (streak >= -LONGEST_STREAK && streak <= LONGEST_STREAK)
		backlog->streak = streak;
	packet->is_sparse = 1;
	packet->is_call = streak >= STEADY_STREAK && packet->bytes < FULL_BYTES;
}

static __always_inline __s64 sparse_debt(const struct bucket *bucket, struct queue *queue,
					 __u64 now)
{
	clock_adopt(&queue->sparse, bucket->unit, now);
	return clock_debt(READ_ONCE(queue->sparse.empty_at), now);
}

/* The allowance has three drop precedences. In a crowd, bulk TCP and its ACKs look sparse, so they
 * leave half of its burst. A call may overdraw it, and so outlasts a rush of new flows. */
static __always_inline __s64 sparse_overdraft(const struct packet *packet, __u64 burst)
{
	if (sparse_is_ack(packet) ||
	    (packet->key.proto == IPPROTO_TCP && packet->bytes >= FULL_BYTES))
		return -(burst / 2);
	return packet->is_call ? burst : 0;
}

/* Returns further findings: whether the packet has a queue to skip, and whether it may. Under HTB
 * or a peak there may be a queue that the clock does not show. */
__noinline int sparse_examine(const struct bucket *bucket, struct queue *queue,
			      const struct packet *packet, __u32 found)
{
	int more = 0;

	if (!bucket || !queue || !packet || !bucket->fair_wait)
		return 0;
	if (packet->is_sparse &&
	    (setup.qdisc == QDISC_HTB || found & HAS_DEBT ||
	     (setup.has_peaks && bucket->peak_unit && packet->bytes <= SMALL_BYTES))) {
		if (found & IS_LIGHT && sparse_debt(bucket, queue, packet->now_ns << TICK_BITS) <=
						sparse_overdraft(packet, bucket->sparse_burst))
			return HAS_QUEUE;
		more = HAS_QUEUE | MUST_QUEUE;
	}
	/* Any other packet ends a rival's time alone in the queue, even if it is turned away. */
	if (found & HAS_RIVAL)
		queue->crowded_until = queue->tail;
	return more;
}

__apart int sparse_spend(const struct bucket *bucket, struct queue *queue, __u64 cost, __u64 now)
{
	if (bucket && queue)
		clock_charge(&queue->sparse, bucket->sparse_burst, cost, now);
	return 0;
}

/* Whether a packet that a policer would drop may pass, because it is small and bulk traffic has
 * used up the credit. `flow_clock` holds the flow to its part of the allowance. */
__apart int sparse_passes_policer(const struct bucket *bucket, struct queue *queue,
				  __u64 *flow_clock, const struct packet *packet)
{
	if (!bucket || !queue || !flow_clock || !packet)
		return 0;

	__u64 now = packet->now_ns << TICK_BITS;
	__s64 bulk_for = clock_debt(READ_ONCE(queue->allowance_ends), now);

	if (packet->bytes > SMALL_BYTES) {
		/* Seldom written, so that a flood's CPUs can share the cache line. */
		if (bulk_for < (__s64)BULK_MEMORY / 2)
			queue->allowance_ends = now + BULK_MEMORY;
		return 0;
	}
	if (bulk_for <= 0)
		return 0;

	__u64 cost = packet_cost(packet, bucket, bucket->unit);
	__u64 used = MAX(clock_debt(*flow_clock, now), 0);

	if (used > (POLICED_FLOW_BURST - 1) * POLICED_FLOW_DIVISOR * cost ||
	    sparse_debt(bucket, queue, now) > 0)
		return 0;
	sparse_spend(bucket, queue, POLICED_DIVISOR * cost, now);
	*flow_clock = now + used + POLICED_FLOW_DIVISOR * cost;
	return 1;
}
