/* Generalised processor sharing (GPS), by water-filling. Divides the target's rate between its
 * shares. Each share holds the part of the target's debt that its own packets made. Now and then
 * one packet hands out what the target has paid off since: first by guarantee, then by weight. A
 * priority is a very large weight. What a share has been offered lately is its rate, and that turns
 * its backlog into a wait. */
#pragma once

#include "queue.h"

/* A round visits every share several times, so with many shares rounds are rarer. */
#define ROUND_NS 250000ULL
#define ROUND_TICKS ((ROUND_NS + VISIT_NS * setup.shares) << TICK_BITS)
/* After so many times its memory, a share has forgotten its rate. */
#define FORGOTTEN_AFTER 16
/* A share that needs less than its part leaves the rest to a further pass, or to the next round. */
#define WEIGHT_PASSES 4
/* 16 ns are not worth a pass. */
#define NEGLIGIBLE_TICKS (1ULL << 12)

/* One pass over the shares. */
struct pass {
	/* What it hands out: to each share, by guarantee, and among the weight that is busy. */
	__u64 to_each, by_guarantee, by_weight, weight;
	__u64 elapsed; /* since the last round */
	/* What the shares still owe, and the weight of those that owe anything. */
	__u64 owed, busy_weight;
	/* How many of those divide the trickle, in this pass and after it. */
	__u32 trickles, busy_trickles;
	__u32 slot;
	__u32 is_first;
};

/* Gives the pass's next share its part. */
__noinline int share_serve(struct pass *pass)
{
	struct common *state = map_at(&common, 0);

	if (!pass || !state)
		return 0;

	const struct params *params = params_at(pass->slot);
	struct shared_bucket *shared =
		pass->slot ? map_at(&rule_pools, pass->slot) : &state->target;

	if (!params || !shared)
		return 0;

	const struct share_params *own = &params->share;
	struct share *share = &shared->share;
	__u64 owed = MAX(READ_ONCE(share->owed), 0), window = own->memory + pass->elapsed;
	__u32 guarantee = MAX(own->guarantee, own->trickle / MAX(pass->trickles + !owed, 1));
	/* An idle share is offered what it would get if it joined in. */
	__u64 gift =
		proportion(pass->by_guarantee, guarantee, WHOLE_RATE) +
		proportion(pass->by_weight, own->weight, pass->weight + (owed ? 0 : own->weight));

	if (pass->is_first)
		share->offered = proportion(MIN(share->offered, own->memory), own->memory, window);
	else
		share->offered += proportion(gift + pass->to_each, own->memory, window);
	__sync_fetch_and_add(&share->owed, -MIN(gift, owed));
	if (owed > gift) {
		pass->owed += owed - gift;
		pass->busy_weight += own->weight;
		pass->busy_trickles += !!own->trickle;
	}
	pass->slot = own->next_slot;
	return 0;
}

/* Returns how much more the shares owe, after the pass, than the target does. */
__noinline __u64 share_pass(struct pass *pass, __u64 debt)
{
	if (!pass)
		return 0;
	pass->weight = pass->busy_weight;
	pass->trickles = pass->busy_trickles;
	pass->owed = pass->busy_weight = pass->busy_trickles = pass->slot = 0;
	for (__u32 i = 0; i < setup.shares; i++)
		share_serve(pass);
	return pass->owed - MIN(pass->owed, debt);
}

__noinline int share_round(__u64 elapsed, __u64 debt)
{
	struct pass pass = {.elapsed = elapsed, .is_first = 1};
	__u64 paid = share_pass(&pass, debt);

	pass.is_first = 0;
	pass.by_guarantee = paid;
	pass.to_each = elapsed - MIN(paid, elapsed); /* the time that nobody needed */
	paid = share_pass(&pass, debt);
	pass.by_guarantee = pass.to_each = 0;
	for (int i = 0; i < WEIGHT_PASSES && paid > NEGLIGIBLE_TICKS; i++) {
		pass.by_weight = paid;
		paid = share_pass(&pass, debt);
	}
	return 0;
}

/* Runs a round if one is due. Of the CPUs that find so, one wins the swap. */
static __always_inline void share_divide(const struct params *params, struct common *state,
					 __u64 now)
{
	__u64 last = READ_ONCE(state->divided_at), elapsed = MAX(-clock_debt(last, now), 0);
	__u64 debt = clock_wait(&state->target.clock, params->target.unit, now);

	if (debt && params->target.unit && elapsed >= ROUND_TICKS &&
	    __sync_bool_compare_and_swap(&state->divided_at, last, now))
		share_round(MIN(elapsed, FORGOTTEN_AFTER * params->share.memory), debt);
}

/* How long the share needs, at its present rate, for what takes the whole target this long. */
static __always_inline __u64 share_time(const struct share_params *own, const struct share *share,
					__u64 ticks)
{
	__u64 offered = MAX(READ_ONCE(share->offered), own->least_offered);

	return offered < own->memory ? proportion(ticks, own->memory, offered) : ticks;
}

/* Narrows a turn at the target to the share's backlog and wait. The lead is the share's own burst:
 * with it one flow that pauses catches up with many, whose backlog outlasts every pause.
 *
 * Returns whether the backlog would outlast the queue at the share's least rate, to which the other
 * shares' backlog is about to bring it. Its present rate shows that too late. */
__noinline int share_take_turn(const struct share_params *own, struct share *share,
			       struct turn *turn, const struct bucket *bucket)
{
	if (!own || !share || !turn || !bucket)
		return 0;

	__u64 debt = turn->owed;

	if (!turn->owed) {
		share->owed = 0;
		share->offered = own->memory;
	}
	turn->owed = MIN(turn->owed, (__u64)MAX(READ_ONCE(share->owed), 0));

	__u64 lead = proportion(MIN(bucket->burst, (SHARE_LEAD_MS * NS_PER_MS) << TICK_BITS),
				MIN(READ_ONCE(share->offered), own->memory), own->memory);

	turn->owed -= MIN(lead, turn->owed);
	turn->wait = share_time(own, share, turn->owed);
	return MIN(turn->owed, debt - turn->owed) > bucket->fair_wait &&
	       turn->owed > proportion(bucket->queue, own->least_offered, own->memory);
}

/* Returns the cost at the share's present rate. */
__noinline __u64 share_charge(const struct share_params *own, struct share *share, __u64 cost)
{
	if (!own || !share)
		return cost;
	__sync_fetch_and_add(&share->owed, cost);
	return share_time(own, share, cost);
}
