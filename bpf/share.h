/* Hierarchical generalised processor sharing (H-GPS), by water-filling. Divides a rate between its
 * shares. Each share holds the part of the rate's debt that its own packets made. Now and then one
 * packet hands out what has been paid off since: first by guarantee, then by weight. A priority is
 * a very large weight. A branch is a share whose own debt is divided again in the same way. What a
 * share has been offered lately is its rate, and that turns its backlog into a wait. */
#pragma once

#include "queue.h"

/* A round visits every share several times, so with many shares rounds are rarer. */
#define ROUND_NS 250000ULL
#define ROUND_TICKS ((ROUND_NS + VISIT_NS * setup.shares) << TICK_BITS)
/* A share that needs less than its part leaves the rest to a further pass, or to the next round. */
#define WEIGHT_PASSES 4
/* 16 ns are not worth a pass. */
#define NEGLIGIBLE_TICKS (1ULL << 12)

static __always_inline struct shared_bucket *share_owner(__u32 slot)
{
	struct common *state = map_at(&common, 0);

	return slot ? map_at(&rule_pools, slot) : state ? &state->target : NULL;
}

/* One pass over the shares. */
struct pass {
	/* What it hands out: to each share, by guarantee, and among the weight that is busy. */
	__u64 to_each, by_guarantee, by_weight, weight;
	__u64 elapsed; /* since the last round */
	/* What the shares still owe, and the weight of those that owe anything. */
	__u64 owed, busy_weight;
	/* How many of those divide the trickle, in this pass and after it. */
	__u32 trickles, busy_trickles;
	__u32 next;
	__u32 is_first;
};

/* Gives the pass's next share its part. The list ends at a slot that no rule has. */
__noinline int share_serve(struct pass *pass)
{
	if (!pass)
		return 0;

	const struct params *params = params_at(pass->next / 2);
	struct shared_bucket *shared = share_owner(pass->next / 2);

	if (!params || !shared)
		return 0;

	int is_branch = setup.rule_levels > 1 && pass->next % 2;
	const struct share_params *own = is_branch ? &params->branch : &params->share;
	struct share *share = is_branch ? &shared->branch : &shared->share;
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
	pass->next = own->next;
	return 0;
}

/* Returns how much more the shares owe, after the pass, than the rate does. */
__noinline __u64 share_pass(struct pass *pass, __u64 debt, __u32 first_share)
{
	if (!pass)
		return 0;
	pass->weight = pass->busy_weight;
	pass->trickles = pass->busy_trickles;
	pass->owed = pass->busy_weight = pass->busy_trickles = 0;
	pass->next = first_share;
	for (__u32 i = 0; i < setup.shares; i++)
		share_serve(pass);
	return pass->owed - MIN(pass->owed, debt);
}

/* Runs a round if one is due. Of the CPUs that find so, one wins the swap. Guarantees are parts of
 * the outermost rate, so they hold in a branch that gets only its least. */
__noinline int share_round(const struct division *division, __u64 memory, __u64 now)
{
	const struct params *own = division ? params_at(division->slot) : NULL;
	struct shared_bucket *shared = division ? share_owner(division->slot) : NULL;

	if (!own || !shared)
		return 0;

	__u64 last = READ_ONCE(shared->divided_at), elapsed = MAX(-clock_debt(last, now), 0);

	if (elapsed < ROUND_TICKS || !__sync_bool_compare_and_swap(&shared->divided_at, last, now))
		return 0;

	struct pass pass = {.elapsed = elapsed, .is_first = 1};
	__u64 paid = share_pass(&pass, division->debt, own->first_share);

	pass.is_first = 0;
	pass.by_guarantee = paid;
	if (setup.rule_levels > 1 && own->branch.weight) {
		pass.by_guarantee = MIN(proportion(paid, memory, own->branch.least_offered),
					MAX(paid, elapsed));
		elapsed = proportion(elapsed, division->offered, memory);
	}
	pass.to_each = elapsed - MIN(paid, elapsed); /* the time that nobody needed */
	paid = share_pass(&pass, division->debt, own->first_share);
	pass.by_guarantee = pass.to_each = 0;
	for (int i = 0; i < WEIGHT_PASSES && paid > NEGLIGIBLE_TICKS; i++) {
		pass.by_weight = paid;
		paid = share_pass(&pass, division->debt, own->first_share);
	}
	return 0;
}

/* Goes on to the rate in a slot: the outermost, or a branch of the last, whose own rate may hold it
 * back more. Returns the unit of the outermost, which is given as 0 for that one. */
__noinline __u64 share_enter(struct division *division, __u32 slot, __u64 unit, __u64 now)
{
	const struct params *own = params_at(slot);
	struct shared_bucket *shared = share_owner(slot);

	if (!division || !own || !shared)
		return 0;

	__u64 own_unit = READ_ONCE(shared->clock.unit), memory = own->branch.memory;
	__u64 own_debt = own_unit ? clock_wait(&shared->clock, own_unit, now) : 0;

	division->slot = slot;
	if (!unit || setup.rule_levels == 1) {
		division->debt = own_debt;
		return own_unit;
	}
	division->debt = MIN(division->debt, (__u64)MAX(READ_ONCE(shared->branch.owed), 0));
	division->offered =
		MIN(MAX(READ_ONCE(shared->branch.offered), own->branch.least_offered), memory);
	if (!own_debt)
		return unit;
	own_debt = proportion(own_debt, unit, own_unit);
	division->offered = MIN(division->offered, proportion(memory, unit, own_unit));
	if (own_debt > division->debt) {
		division->debt = own_debt;
		division->held_at = own->level;
	}
	return unit;
}

/* Leads from the outermost rate down to the division that has the packet's share. */
static __always_inline void share_descend(struct packet *packet, const struct params *params)
{
	struct division *division = &packet->division;
	__u64 unit = 0;

	division->offered = params->share.memory;
#pragma nounroll
	for (__u32 i = 0; i < MOST_LEVELS && i < setup.rule_levels && i < params->divisions; i++) {
		unit = share_enter(division, params->divided[i], unit, packet->now_ns << TICK_BITS);
		if (!unit)
			break; /* no packet has been charged yet */
		if (division->debt)
			share_round(division, params->share.memory, packet->now_ns << TICK_BITS);
	}
}

/* How long the share needs, at its present rate, for what takes the outermost rate this long. */
static __always_inline __u64 share_time(const struct share_params *own, const struct share *share,
					__u64 ticks)
{
	__u64 offered = MAX(READ_ONCE(share->offered), own->least_offered);

	return offered < own->memory ? proportion(ticks, own->memory, offered) : ticks;
}

/* Narrows a turn at a division to the share's backlog and wait. The lead is the share's own burst:
 * with it one flow that pauses catches up with many, whose backlog outlasts every pause.
 *
 * Returns whether the backlog would outlast the queue at the share's least rate, to which the other
 * shares' backlog is about to bring it. Its present rate shows that too late. */
__noinline int share_take_turn(const struct share_params *own, struct share *share,
			       struct turn *turn, const struct bucket *bucket,
			       const struct division *division)
{
	if (!own || !share || !turn || !bucket || !division)
		return 0;

	__u64 debt = division->debt;

	turn->owed = MIN(debt, (__u64)MAX(READ_ONCE(share->owed), 0));

	__u64 lead = proportion(MIN(bucket->burst, (SHARE_LEAD_MS * NS_PER_MS) << TICK_BITS),
				MIN(READ_ONCE(share->offered), own->memory), own->memory);

	turn->owed -= MIN(lead, turn->owed);
	turn->wait = share_time(own, share, turn->owed);
	return MIN(turn->owed, debt - turn->owed) > bucket->fair_wait &&
	       turn->owed > proportion(bucket->queue, own->least_offered, own->memory);
}

/* Charges the share and the branches above it. Returns the cost at the share's present rate. */
__noinline __u64 share_charge(const struct params *params, struct share *share, __u64 cost)
{
	if (!params || !share)
		return cost;
	for (__u32 i = 1; i < MOST_LEVELS && i < setup.rule_levels && i < params->divisions; i++) {
		struct shared_bucket *shared = map_at(&rule_pools, params->divided[i]);

		if (shared)
			__sync_fetch_and_add(&shared->branch.owed, cost);
	}
	__sync_fetch_and_add(&share->owed, cost);
	return share_time(&params->share, share, cost);
}
