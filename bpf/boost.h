/* A subscriber's boost. Its credit is a clock at the plan's rate. While that lasts, the plan's
 * bucket has the peak for its rate, so packets wait and are dropped in the one usual way. */
#pragma once

#include "subscriber.h"

/* A boost that is spent comes back once this fraction of it has. Without that gap the rate would
 * change with every packet. */
#define BOOST_RETURN_DIVISOR 8

static __always_inline struct boost *boost_of(const struct packet *packet)
{
	struct boost_key key = {8 * sizeof(key.row), bpf_htonl(packet->subscriber)};

	return bpf_map_lookup_elem(&subscriber_boosts, &key);
}

static __always_inline struct boost_credit *boost_credit(struct boost *boost)
{
	return setup.subscriber_side == PER_SRC ? &boost->up : &boost->down;
}

/* Returns the unit that holds now for a plan with this one, whose bucket has this clock. */
__noinline __u64 boost_unit(const struct packet *packet, struct clock *clock, __u64 unit)
{
	struct boost *boost = packet ? boost_of(packet) : NULL;

	if (!boost || !clock || boost->peak_unit >= unit)
		return unit;

	struct boost_credit *credit = boost_credit(boost);
	/* Credit goes on coming in while the bytes pass, so it starts with less than they cost. */
	__s64 most = bucket_cost(unit - boost->peak_unit, boost->bytes);
	__u64 now = packet->now_ns << TICK_BITS, seen = READ_ONCE(credit->empty_at);
	__s64 left = seen ? -clock_debt(seen, now) : most + 1;

	if (left > most)
		__sync_bool_compare_and_swap(&credit->empty_at, seen, now - most);
	credit->is_spent =
		left <= (__s64)(credit->is_spent ? (__u64)most / BOOST_RETURN_DIVISOR : 0);
	if (!credit->is_spent)
		return boost->peak_unit;
	/* What still waits leaves at the peak. To owe it at the plan's rate would idle the line. */
	if (READ_ONCE(clock->unit) == boost->peak_unit)
		__sync_bool_compare_and_swap(&clock->unit, boost->peak_unit, unit);
	return unit;
}

/* Charges a packet that passes at the plan's rate, also while the boost is spent. */
__noinline int boost_charge(const struct packet *packet, __u64 unit)
{
	struct boost *boost = packet ? boost_of(packet) : NULL;

	if (boost && boost->peak_unit < unit)
		__sync_fetch_and_add(&boost_credit(boost)->empty_at,
				     bucket_cost(unit, packet_charged(packet)));
	return 0;
}
