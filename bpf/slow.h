/* A slow rule can hold packets for seconds. If the target were charged for them as they arrive,
 * other traffic would make way for packets that are not leaving yet. So it is charged as they
 * leave, in rounds that any packet may run. Go calls a rule slow only if the target can always
 * spare its rate. */
#pragma once

#include "packet.h"
#include "proportion.h"

/* A packet pays later if its rule holds it this much longer than the target would. */
#define SLOW_LEAD ((50 * NS_PER_MS) << TICK_BITS)
#define SLOW_ROUND_TICKS ((NS_PER_MS + 8000ULL * setup.slow_rules) << TICK_BITS)

static __always_inline void slow_defer(const struct packet *packet, const struct terms *terms)
{
	struct pool *pool = map_at(&rule_pools, packet->slot);

	if (pool)
		__sync_fetch_and_add(&pool->unpaid,
				     packet_cost(packet, &terms->rule, terms->rule.unit));
}

/* HTB sends a large packet in one piece, and TCP in other leaves pauses meanwhile. The target's
 * clock would lose that time as idle, and later charge the packet as well. So what it is about to
 * lose pays for up to one such packet in advance. Returns how much of the rule's debt that is. */
static __always_inline __u64 slow_advance(const struct terms *terms, const struct pool *pool,
					  const struct clock *target, __u64 now)
{
	__s64 lost = -clock_debt(READ_ONCE(target->empty_at), now) - terms->target.burst;

	if (setup.waiter != WAITER_HTB || lost <= 0)
		return 0;
	return proportion(MIN((__u64)lost, pool->clock.stretch), terms->rule.unit,
			  terms->target.unit);
}

/* Charges the target, as of the last round, for what has left this rule's queue since. Returns the
 * slot of the next slow rule. */
__noinline int slow_pay(__u32 slot, __u64 last, __u64 now)
{
	const struct terms *terms = terms_at(slot);
	struct pool *pool = map_at(&rule_pools, slot);
	struct common *state = map_at(&common, 0);

	if (!terms || !pool || !state)
		return 0;

	__u64 unpaid = READ_ONCE(pool->unpaid), waiting = clock_wait(&pool->clock, 0, now);
	__u64 due = unpaid - MIN(unpaid, waiting);
	__u64 payable = unpaid - MIN(unpaid, waiting - MIN(waiting, pool->clock.stretch / 2));

	due = MAX(due, MIN(payable, slow_advance(terms, pool, &state->target.clock, now)));
	if (!due)
		return terms->next_slow;
	__sync_fetch_and_add(&pool->unpaid, -due);
	/* What a change of rate has cut from the rule's debt was never sent. */
	due = proportion(MIN(due, now - last), terms->target.unit, terms->rule.unit);
	clock_charge(&state->target.clock, terms->target.burst, due, last);
	if (setup.shares)
		__sync_fetch_and_add(
			terms->share.is_own ? &pool->share.owed : &state->target.share.owed, due);
	return terms->next_slow;
}

/* Runs a round if one is due. Of the CPUs that find so, one wins the swap. */
__noinline int slow_round(__u64 now)
{
	const struct terms *first = terms_at(0);
	struct common *state = map_at(&common, 0);

	if (!first || !state)
		return 0;

	__u64 last = READ_ONCE(state->paid_at);
	__u32 slot = first->next_slow;

	if (-clock_debt(last, now) < (__s64)SLOW_ROUND_TICKS ||
	    !__sync_bool_compare_and_swap(&state->paid_at, last, now))
		return 0;
	for (__u32 i = 0; i < setup.slow_rules; i++)
		slot = slow_pay(slot, last, now);
	return 0;
}
