/* A gate is one bucket as one packet meets it.
 *
 * Here and elsewhere, a __noinline function is verified once, on its own, where inlining it would
 * multiply the verifier's paths. In return it must check its pointers. */
#pragma once

#include "queue.h"

struct gate {
	enum level level;
	int is_loaded; /* whether the limit can have this gate at all */
	const struct bucket *bucket;
	struct clock *clock;
	struct queue *queue; /* NULL for a 5-tuple's own bucket */
	struct lease *lease; /* NULL but for the target */
	__u64 wait;
};

static __always_inline int gate_is_on(const struct gate *gate)
{
	return gate->is_loaded && gate->bucket->unit;
}

__noinline __u64 gate_wait(const struct bucket *bucket, struct clock *clock,
			   const struct lease *lease, const struct packet *packet)
{
	if (!bucket || !clock || !packet)
		return 0;

	__u64 unit = bucket->unit, cost = packet_cost(packet, bucket, unit);

	if (lease && bucket->lease && lease_left(lease, bucket) >= cost)
		return 0;
	if (clock->unit != unit || clock->queue != bucket->queue)
		bucket_convert(clock, bucket, cost, packet->now_ns << TICK_BITS,
			       (packet->now_ns - MIN(packet->now_ns, packet->in_force_ns))
				       << TICK_BITS);
	return clock_wait(clock, unit, packet->now_ns << TICK_BITS);
}

/* Whether the packet can pass with nothing more to do than to pay. */
static __always_inline int gate_is_open(const struct bucket *bucket, const struct clock *clock,
					const struct lease *lease, __u64 cost, __u64 now)
{
	if (!bucket->unit || (lease && bucket->lease && lease_left(lease, bucket) >= cost))
		return 1;
	return clock->unit == bucket->unit && !clock_wait(clock, bucket->unit, now) &&
	       !(setup.has_peaks && bucket->peak_unit);
}

/* One offloaded packet can fill a short queue, and TCP stalls after a drop with nothing in flight.
 * So such a packet stretches the queue to twice its size, until as much again has followed it. */
static __always_inline void gate_stretch(struct clock *clock, const struct packet *packet,
					 __u64 cost)
{
	__u64 stretch = READ_ONCE(clock->stretch);

	stretch -= MIN(stretch, cost);
	clock->stretch = packet->segments > 1 ? MAX(stretch, 2 * cost) : stretch;
}

static __always_inline int gate_is_full(const struct gate *gate, const struct flow *flow,
					const struct packet *packet)
{
	if (!gate->is_loaded || gate->wait <= gate->bucket->queue)
		return 0;
	return !setup.waiter || gate->wait > gate->clock->stretch ||
	       !queue_may_be_quiet(flow, packet->now_ns);
}

static __always_inline void gate_pay(const struct bucket *bucket, struct clock *clock,
				     struct lease *lease, const struct packet *packet, __u64 cost)
{
	__u64 now = packet->now_ns << TICK_BITS;

	if (setup.waiter && bucket->queue)
		gate_stretch(clock, packet, cost);
	if (lease && bucket->lease)
		lease_charge(lease, clock, bucket, cost, now);
	else if (bucket->unit)
		clock_charge(clock, bucket->burst, cost, now);
}

__noinline int gate_charge(const struct bucket *bucket, struct clock *clock, struct lease *lease,
			   const struct packet *packet)
{
	if (bucket && clock && packet)
		gate_pay(bucket, clock, lease, packet, packet_cost(packet, bucket, bucket->unit));
	return 0;
}

/* Whether a sparse packet has a line to skip here. Under HTB or a peak there may be one that
 * the clock does not show. */
static __always_inline int gate_has_line(const struct gate *gate)
{
	return gate->is_loaded && gate->queue && gate->bucket->share &&
	       (gate->wait | gate->bucket->peak_unit || setup.waiter == WAITER_HTB);
}

__noinline int gate_lets_skip(const struct bucket *bucket, struct queue *queue, __u64 now)
{
	return bucket && queue && queue_lets_skip(bucket, queue, now);
}

__noinline int gate_skip(const struct bucket *bucket, struct queue *queue,
			 const struct packet *packet)
{
	if (bucket && queue && packet)
		queue_skip(bucket, queue, packet_cost(packet, bucket, bucket->unit),
			   packet->now_ns << TICK_BITS);
	return 0;
}

/* The peak is a second clock with no burst, which only delays. A packet reaches it after `wait`,
 * its place in line; if the peak is free by then, it does not hold up a fair turn either. */
__noinline int gate_peak(const struct bucket *bucket, struct queue *queue, struct packet *packet,
			 __u64 wait, enum level level)
{
	if (!bucket || !queue || !packet)
		return 0;

	struct verdict *verdict = &packet->verdict;
	__u64 now = packet->now_ns << TICK_BITS;

	clock_adopt(&queue->peak, bucket->peak_unit + 3 * bucket->unit + bucket->queue, now);

	__u64 held = clock_wait(&queue->peak, 0, now), held_ns = ticks_to_ns(held);

	clock_charge(&queue->peak, 0, packet_cost(packet, bucket, bucket->peak_unit), now + wait);
	if (held > wait && held_ns > verdict->wait_ns && !verdict->skipped) {
		verdict->wait_ns = held_ns;
		verdict->limited_by = level;
	}
	return 0;
}
