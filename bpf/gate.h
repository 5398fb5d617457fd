/* A gate is one bucket as one packet meets it. */
#pragma once

#include "queue.h"

struct gate {
	enum level level;
	const struct bucket *bucket; /* NULL if the limit has no such gate */
	struct clock *clock;
	struct queue *queue; /* NULL for a 5-tuple's own bucket */
	struct lease *lease; /* NULL but for the target and the rule */
	__u64 tokens, cost, wait;
};

static __always_inline int gate_is_on(const struct gate *gate)
{
	return gate->bucket && gate->bucket->unit;
}

static __always_inline int gate_leases(const struct gate *gate)
{
	return gate->lease && gate->bucket->lease;
}

/* Works out the packet's cost and wait. */
static __always_inline void gate_check(struct gate *gate, const struct packet *packet,
				       const struct class *class, __u64 now_ns)
{
	const struct bucket *bucket = gate->bucket;

	if (!gate_is_on(gate))
		return;
	gate->tokens = bucket->per_packet ? packet->segments : packet->bytes;
	gate->cost = bucket_cost(bucket->unit, gate->tokens);
	if (gate_leases(gate) && lease_left(gate->lease, bucket) >= gate->cost)
		return;
	if (gate->clock->unit != bucket->unit)
		bucket_convert(gate->clock, bucket, gate->cost,
			       MIN(now_ns, class->settled_ns) << TICK_BITS);
	gate->wait = clock_wait(gate->clock, bucket->unit, now_ns << TICK_BITS);
}

static __always_inline void gate_charge(const struct gate *gate, __u64 now)
{
	if (!gate_is_on(gate))
		return;
	if (gate_leases(gate))
		lease_charge(gate->lease, gate->clock, gate->bucket, gate->cost, now);
	else
		clock_charge(gate->clock, gate->bucket->burst, gate->cost, now);
}

/* Whether a sparse packet has a line to skip here. Under HTB or a peak there may be one that
 * the clock does not show. */
static __always_inline int gate_has_line(const struct gate *gate)
{
	return gate->bucket && gate->queue && gate->bucket->share &&
	       (gate->wait || gate->bucket->peak_unit || setup.waiter == WAITER_HTB);
}

/* Skipping spends a small bucket of its own, or a stream of new flows would take everything. */
static __always_inline int gate_lets_skip(const struct gate *gate, __u64 now)
{
	if (!gate_has_line(gate))
		return 1;
	clock_adopt(&gate->queue->sparse, gate->bucket->unit, now);
	return !clock_wait(&gate->queue->sparse, gate->bucket->unit, now);
}

static __always_inline void gate_skip(struct gate *gate, __u64 now)
{
	if (!gate_has_line(gate))
		return;
	clock_charge(&gate->queue->sparse, gate->bucket->sparse_burst, gate->cost * SPARSE_DIVISOR,
		     now);
	gate->wait = 0;
}

/* The peak is a second clock with no burst. It only delays; returns the wait behind both. */
static __always_inline __u64 gate_peak(const struct gate *gate, __u64 now)
{
	if (!gate->bucket || !gate->lease || !gate->bucket->peak_unit)
		return 0;

	struct clock *peak = &gate->queue->peak;
	__u64 unit = gate->bucket->peak_unit;

	clock_adopt(peak, unit, now);

	__u64 wait = clock_wait(peak, 0, now);

	clock_charge(peak, 0, bucket_cost(unit, gate->tokens), now + gate->wait);
	return wait;
}
