/* A subscriber's plan. Its packet meets the usual parameters, with the plan in the place of the
 * address bucket. These are put together on each CPU, so that a row need hold only the rate. */
#pragma once

#include "boost.h"
#include "count.h"
#include "subscriber.h"
#include "window.h"

/* The numbers in plan_fill_bucket are the defaults of policy/defaults.go and maps/bucket.go. */
#define TICKS_PER_MS (NS_PER_MS << TICK_BITS)
/* A minimum makes up for a dip of this length, such as TCP has after a drop. */
#define MINIMUM_BURST (250 * TICKS_PER_MS)

/* Gives a bucket the sizes that `flow-rate` has by default. A test holds the two to the same. */
static __always_inline void plan_fill_bucket(struct bucket *bucket, __u64 unit)
{
	const __u64 frame_bytes = 1514, queue_bytes = 256 << 10;
	__u64 frame = bucket_cost(unit, frame_bytes);

	*bucket = (struct bucket){.unit = unit};
	if (!setup.shapes_subscribers) {
		bucket->burst = MAX(250 * TICKS_PER_MS, frame);
		bucket->sparse_burst = MAX(20 * TICKS_PER_MS,
					   bucket_cost(unit, 2 * SMALL_BYTES * POLICED_DIVISOR));
		return;
	}

	__u64 queue = MAX(bucket_cost(unit, queue_bytes), 250 * TICKS_PER_MS);

	bucket->burst = MAX(10 * TICKS_PER_MS, frame);
	bucket->queue = MIN(queue, 2000 * TICKS_PER_MS);
	bucket->fair_wait = bucket->lone_wait = MAX(20 * TICKS_PER_MS, 10 * frame);
	bucket->few_packets = bucket_cost(unit, 4 * SPARSE_BYTES);
	bucket->sparse_burst =
		MAX(20 * TICKS_PER_MS, bucket_cost(unit, 2 * SPARSE_DIVISOR * SPARSE_BYTES));
}

__noinline int plan_fill_params(struct params *own, const struct params *usual, __u64 unit)
{
	if (!own || !usual)
		return 0;
	/* One word at a time, or the compiler would gather them on the stack. */
#pragma unroll
	for (__u32 i = 0; i < sizeof(*own) / sizeof(__u64); i++)
		((volatile __u64 *)own)[i] = ((const volatile __u64 *)usual)[i];
	if (!usual->has_rule_flow)
		own->flow.unit = 0;
	plan_fill_bucket(&own->address, unit);
	own->rates = (usual->rates + (unit * GOLDEN_64 >> 32)) | 1;
	return 0;
}

/* Turns the usual parameters into the subscriber's own. Returns 0 if it is suspended, or its
 * quota blocks the packet. */
__noinline int plan_apply(struct params *own, const struct params *usual, struct packet *packet)
{
	struct subscriber *subscriber = packet ? subscriber_of(packet) : NULL;

	if (!subscriber || !usual)
		return 0;

	struct subscriber_direction *direction = subscriber_direction(subscriber);
	__u64 unit = READ_ONCE(direction->unit), quota = READ_ONCE(subscriber->quota_bytes);
	__u64 flags = READ_ONCE(subscriber->flags);
	int is_over =
		quota && !usual->is_free &&
		window_used(&subscriber->window, &subscriber->usage, NULL, packet->now_ns) >= quota;

	if (flags & PLAN_IS_SUSPENDED || (is_over && flags & PLAN_QUOTA_BLOCKS)) {
		packet->verdict.limited_by = LEVEL_SUBSCRIBER;
		return 0;
	}

	__u64 boosted = flags & PLAN_HAS_BOOST ? boost_unit(packet, &direction->clock, unit) : unit;

	unit = is_over && subscriber->slowed_unit ? MAX(unit, subscriber->slowed_unit) : boosted;
	plan_fill_params(own, usual, unit);
	if (!setup.has_share_by || !direction->min_unit || !own)
		return 1;

	__u64 now = packet->now_ns << TICK_BITS;
	__s64 spare = setup.shapes_subscribers ? 0 : own->address.burst / 2;

	packet->is_within_minimum = clock_debt(direction->minimum_empty_at, now) <= 0;
	packet->may_pace = !unit || clock_debt(direction->clock.empty_at, now) < -spare;
	return 1;
}

/* Returns the parameters that a packet meets, or NULL if its subscriber's plan blocks it. */
static __always_inline const struct params *plan_params(const struct params *usual,
							struct packet *packet)
{
	if (!packet->subscriber)
		return usual;

	struct params *own = map_at(&own_params, 0);

	return plan_apply(own, usual, packet) ? own : NULL;
}

/* Counts a packet that has its verdict, and charges the quota and the minimum if it passes. CPUs
 * that race may miss a charge to the minimum, which only costs a little fairness. */
__noinline int plan_settle(struct packet *packet, const struct params *usual)
{
	struct subscriber *subscriber = packet ? subscriber_of(packet) : NULL;

	if (!subscriber || !usual)
		return 0;

	struct subscriber_direction *direction = subscriber_direction(subscriber);
	__u64 now = packet->now_ns << TICK_BITS;

	if (packet->verdict.limited_by == LEVEL_FLOW && !usual->has_rule_flow)
		packet->verdict.limited_by = LEVEL_SUBSCRIBER;
	count_verdict(&direction->counters, packet, 1);
	if (packet->verdict.dropped && !setup.observes)
		return 0;
	if (subscriber->flags & PLAN_HAS_BOOST)
		boost_charge(packet, direction->unit);
	if (subscriber->quota_bytes && !usual->is_free)
		window_spend(&subscriber->usage, packet->bytes);
	if (setup.has_share_by && packet->is_within_minimum)
		direction->minimum_empty_at =
			now + bucket_cost(direction->min_unit, packet_charged(packet)) +
			MAX(clock_debt(direction->minimum_empty_at, now), -(__s64)MINIMUM_BURST);
	return 0;
}
