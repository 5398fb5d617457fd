/* The token bucket, as one clock and no timer. This is the generic cell rate algorithm (GCRA):
 *
 *   wait     = max(0, empty_at + unit - now)
 *   empty_at = max(empty_at, now - burst) + cost
 *
 * A packet passes on any credit and leaves a debt, so small packets cannot starve large ones. */
#pragma once

#include "maps.h"

#define UNIT_MASK ((1 << UNIT_BITS) - 1)

/* A round over a list of rules waits this much longer for each, which bounds its share of a CPU. */
#define VISIT_NS 8000ULL

#define IMPOSSIBLE_DEBT (1LL << DEBT_BITS)
/* More credit than any burst. */
#define IDLE (-(1LL << 62))

static __always_inline __u64 bucket_cost(__u64 unit, __u64 tokens)
{
	return (tokens >> UNIT_BITS) * unit + (((tokens & UNIT_MASK) * unit) >> UNIT_BITS);
}

static __always_inline __u64 ticks_to_ns(__u64 ticks)
{
	return (ticks + (1 << TICK_BITS) - 1) >> TICK_BITS;
}

/* Negative debt is credit. */
static __always_inline __s64 clock_debt(__u64 empty_at, __u64 now)
{
	__s64 debt = empty_at - now;

	return debt > IMPOSSIBLE_DEBT ? IDLE : debt;
}

static __always_inline __u64 clock_wait(const struct clock *clock, __u64 unit, __u64 now)
{
	__s64 wait = clock_debt(READ_ONCE(clock->empty_at), now) + (unit >> UNIT_BITS);

	return MAX(wait, 0);
}

/* Losing the swap means that another CPU has just brought the clock up to date. */
static __always_inline void clock_charge(struct clock *clock, __u64 burst, __u64 cost, __u64 now)
{
	__u64 seen = READ_ONCE(clock->empty_at);

	clock->used_at = now;
	if (clock_debt(seen, now) < -(__s64)burst &&
	    __sync_bool_compare_and_swap(&clock->empty_at, seen, now - burst + cost))
		return;
	__sync_fetch_and_add(&clock->empty_at, cost);
}

/* For the small side clocks, which forgive their debt when the settings change. */
static __always_inline void clock_adopt(struct clock *clock, __u64 fingerprint, __u64 now)
{
	if (clock->fingerprint == fingerprint)
		return;
	clock->fingerprint = fingerprint;
	if (clock_debt(clock->empty_at, now) > 0)
		clock->empty_at = now;
}

/* min(ticks * to / from, most), in steps that stay within 64 bits. */
static __always_inline __u64 bucket_rescale(__u64 ticks, __u64 from, __u64 to, __u64 most)
{
	__u64 rest = (ticks % from) << UNIT_BITS;
	__u64 tokens = ((ticks / from) << UNIT_BITS) + rest / from;
	__u64 fraction = ((rest % from) << UNIT_BITS) / from;

	if (tokens >> UNIT_BITS > most / to)
		return most;
	ticks = bucket_cost(to, tokens) + ((fraction * to) >> (2 * UNIT_BITS));
	return MIN(ticks, most);
}

/* Moves a clock to the bucket's parameters. It keeps its tokens, up to the new burst, or what it
 * owes, up to the new queue and one packet of this cost. A new clock starts full. One that has
 * rested since the policy came into force has earned at the new rate from then on. */
__noinline int bucket_convert(struct clock *clock, const struct bucket *bucket, __u64 cost,
			      __u64 now, __u64 in_force_for)
{
	if (!clock || !bucket)
		return 0;

	/* Read before the unit: while that is 0, nothing has been charged. */
	__u64 seen = READ_ONCE(clock->empty_at);
	__u64 from = READ_ONCE(clock->unit), to = bucket->unit;
	__s64 rested_for = now - READ_ONCE(clock->used_at);
	__u64 at = rested_for > 0 ? now - MIN((__u64)rested_for, in_force_for) : now;

	/* A CPU that was held up must not set back a clock that another has begun to spend. */
	if (from == to && clock->queue == bucket->queue)
		return 0;
	if (!from)
		__sync_bool_compare_and_swap(&clock->empty_at, seen, now - bucket->burst);
	if (!__sync_bool_compare_and_swap(&clock->unit, from, to))
		return 0;
	clock->queue = bucket->queue;
	clock->used_at = now;
	clock->gso_room = 0;

	__s64 debt = clock_debt(READ_ONCE(clock->empty_at), at);

	if (!from || (from == to && debt <= (__s64)(bucket->queue + cost)))
		return 0;

	__u64 most = debt < 0 ? bucket->burst : bucket->queue + cost;
	__u64 ticks = bucket_rescale(debt < 0 ? -debt : debt, from, to, most);

	clock->empty_at = debt < 0 ? at - ticks : at + ticks;
	return 0;
}

/* A lease is credit that a CPU has paid for already, so that it can leave the shared clock's
 * cache line alone. One that was taken under other settings is void. */
static __always_inline __u64 lease_left(const struct lease *lease, const struct bucket *bucket)
{
	return lease->unit == bucket->unit && lease->ticks <= bucket->lease ? lease->ticks : 0;
}

/* Pays from the lease, or else from the clock, refilling the lease while credit is ample. */
static __always_inline void lease_charge(struct lease *lease, struct clock *clock,
					 const struct bucket *bucket, __u64 cost, __u64 now)
{
	__u64 left = lease_left(lease, bucket);

	if (left >= cost) {
		lease->ticks = left - cost;
		return;
	}
	if (clock_debt(READ_ONCE(clock->empty_at) + cost, now) < -(__s64)(bucket->burst / 2)) {
		cost += bucket->lease - left;
		lease->ticks = bucket->lease;
		lease->unit = bucket->unit;
	}
	clock_charge(clock, bucket->burst, cost, now);
}
