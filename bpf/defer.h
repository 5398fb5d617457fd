/* Deferred charging. A rule with a low rate can hold packets for seconds. If the target were
 * charged for them as they arrive, other traffic would make way for packets that are not leaving
 * yet. So it is charged as they leave, in rounds that any packet may run. Go defers a rule only if
 * the target can always spare its rate. */
#pragma once

#include "packet.h"
#include "proportion.h"

/* A packet pays later if its rule holds it this much longer than the target would. */
#define DEFER_LEAD ((50 * NS_PER_MS) << TICK_BITS)
#define DEFER_ROUND_TICKS ((NS_PER_MS + VISIT_NS * setup.deferred_rules) << TICK_BITS)

static __always_inline void defer_charge(const struct packet *packet, const struct params *params)
{
	struct shared_bucket *shared = map_at(&rule_pools, packet->slot);

	if (shared)
		__sync_fetch_and_add(&shared->unpaid,
				     packet_cost(packet, &params->rule, params->rule.unit));
}

/* Charges the target, as of the last round, for what has left this rule's queue since. Returns the
 * slot of the next deferred rule. */
__noinline int defer_pay(__u32 slot, __u64 last, __u64 now)
{
	const struct params *params = params_at(slot);
	struct shared_bucket *shared = map_at(&rule_pools, slot);
	struct common *state = map_at(&common, 0);

	if (!params || !shared || !state)
		return 0;

	__u64 unpaid = READ_ONCE(shared->unpaid), waiting = clock_wait(&shared->clock, 0, now);
	__u64 due = unpaid - MIN(unpaid, waiting);
	__s64 lost = -clock_debt(state->target.clock.empty_at, now) - params->target.burst;

	/* Without fq, HTB sends a large packet in one piece, and TCP in other leaves pauses. The
	 * time that the target's clock would lose by that pays for up to one such packet in
	 * advance. */
	if (!setup.stamps && lost > 0) {
		waiting -= MIN(waiting, shared->clock.gso_room / 2);
		lost = proportion(MIN((__u64)lost, shared->clock.gso_room), params->rule.unit,
				  params->target.unit);
		due = MAX(due, MIN(unpaid - MIN(unpaid, waiting), (__u64)lost));
	}
	if (!due)
		return params->next_deferred;
	__sync_fetch_and_add(&shared->unpaid, -due);
	/* What a change of rate has cut from the rule's debt was never sent. */
	due = proportion(MIN(due, now - last), params->target.unit, params->rule.unit);
	clock_charge(&state->target.clock, params->target.burst, due, last);
	if (setup.shares)
		__sync_fetch_and_add(
			params->share.slot ? &shared->share.owed : &state->target.share.owed, due);
	return params->next_deferred;
}

/* Runs a round if one is due. Of the CPUs that find so, one wins the swap. */
__noinline int defer_round(__u64 now)
{
	const struct params *first = params_at(0);
	struct common *state = map_at(&common, 0);

	if (!first || !state)
		return 0;

	__u64 last = READ_ONCE(state->paid_at);
	__u32 slot = first->next_deferred;

	if (-clock_debt(last, now) < (__s64)DEFER_ROUND_TICKS ||
	    !__sync_bool_compare_and_swap(&state->paid_at, last, now))
		return 0;
	for (__u32 i = 0; i < setup.deferred_rules; i++)
		slot = defer_pay(slot, last, now);
	return 0;
}
