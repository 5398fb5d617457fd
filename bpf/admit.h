/* Decides a packet: check every gate, then charge every gate, and never refund. CPUs that race
 * overdraw a bucket by one packet each, and later packets repay it. */
#pragma once

#include "address.h"
#include "depart.h"
#include "gate.h"

enum gate_index {
	GATE_FLOW,
	GATE_ADDRESS,
	GATE_RULE,
	GATE_TARGET,
	GATES
};

/* All that lies on a packet's way. */
struct way {
	const struct terms *terms;
	struct flow *flow;
	struct address *own; /* the address bucket */
	struct pool *rule, *target;
	struct share *share;
	struct lease *lease;
	struct address *at_rule, *at_target; /* under share-by */
	struct outcome outcomes[GATES];
};

/* Hides a pointer's value from the compiler, which would otherwise keep every address that it
 * derives from it on the stack. Linux 6.1 has no room for that. */
#define FRESH(pointer)                                                                             \
	({                                                                                         \
		typeof(pointer) fresh = pointer;                                                   \
		barrier_var(fresh);                                                                \
		fresh;                                                                             \
	})

static __always_inline struct gate admit_gate(struct way *way, enum gate_index index)
{
	const struct terms *terms = FRESH(way->terms);
	struct flow *flow = FRESH(way->flow);
	struct address *own = FRESH(way->own);
	struct pool *pool = index == GATE_RULE ? FRESH(way->rule) : FRESH(way->target);
	struct outcome *outcome = &way->outcomes[index];
	__u64 *finish = flow->backlog.finish;

	switch (index) {
	case GATE_FLOW:
		return (struct gate){LEVEL_FLOW, setup.has_flow_buckets, &terms->flow, &flow->clock,
				     .outcome = outcome};
	case GATE_ADDRESS:
		return (struct gate){LEVEL_FLOW,        setup.has_addresses, &terms->address,
				     &own->clock,       &own->queue,         &finish[0],
				     .outcome = outcome};
	case GATE_RULE:
		return (struct gate){
			LEVEL_RULE,        setup.has_rules, &terms->rule, &pool->clock,
			&pool->queue,      &finish[1],      &pool->peak,  .address = way->at_rule,
			.outcome = outcome};
	default:
		return (struct gate){LEVEL_TARGET,
				     1,
				     &terms->target,
				     &pool->clock,
				     setup.shares ? &way->share->queue : &pool->queue,
				     &finish[2],
				     &pool->peak,
				     way->lease,
				     setup.shares ? way->share : NULL,
				     way->at_target,
				     outcome};
	}
}

/* Runs a statement for each gate, from the inside out. */
#define EACH_GATE(gate, way)                                                                       \
	_Pragma("unroll") for (int index = 0; index < GATES;                                       \
			       index++) for (struct gate each = admit_gate(way, index),            \
					     *gate = &each;                                        \
					     gate; gate = NULL)

/* ARP and neighbour discovery pass on an allowance of their own, so that a limit cannot cut the
 * link off. Beyond it they are traffic like any other. */
#define CONTROL_BYTES 256
#define CONTROL_COST ((10 * NS_PER_MS) << TICK_BITS)
#define CONTROL_BURST (200 * CONTROL_COST)

static __always_inline int admit_control(const struct packet *packet, struct clock *clock)
{
	__u64 now = packet->now_ns << TICK_BITS;

	if (!packet->control || packet->bytes > CONTROL_BYTES)
		return 0;
	clock_adopt(clock, CONTROL_COST, now);
	if (clock_wait(clock, 0, now))
		return 0;
	clock_charge(clock, CONTROL_BURST, CONTROL_COST, now);
	return 1;
}

/* A sparse packet skips all of its queues, or none. */
static __always_inline void admit_sparse(struct way *way, struct packet *packet,
					 const struct terms *terms, const struct backlog *backlog)
{
	__u64 now = packet->now_ns << TICK_BITS;
	int found = 0;

	EACH_GATE (gate, way) {
		if (!gate_has_queue(gate, packet))
			continue;
		if (!(gate->outcome->found & IS_LIGHT) ||
		    !sparse_has_room(gate->bucket, gate->queue, backlog->streak, now))
			return;
		found |= gate->outcome->found;
	}
	/* While there is credit every flow is light, so only its pace shows a stream for bulk. */
	if (!(found & HAS_DEBT) && backlog->streak == -LONGEST_STREAK)
		return;
	EACH_GATE (gate, way) {
		if (!gate_has_queue(gate, packet))
			continue;

		__u64 cost = SPARSE_DIVISOR * gate_cost(gate, packet);

		if (gate->share && gate->outcome->found & HAS_DEBT)
			cost = share_time(&terms->share, gate->share, cost);
		sparse_spend(gate->bucket, gate->queue, cost, now);
		gate->outcome->wait = gate->outcome->found = 0;
		packet->verdict.skipped = 1;
	}
}

/* The packet waits for the slowest gate. A backlog that is too long is dropped, though not before
 * one mark. A flow that has a queue to itself is judged there only if that is the slowest. */
static __always_inline void admit_judge(struct way *way, struct packet *packet,
					struct backlog *backlog)
{
	struct verdict *verdict = &packet->verdict;
	enum level dropped_by = LEVEL_NONE;
	__u64 longest = 0;
	int found = 0;

	EACH_GATE (gate, way) {
		if (gate->outcome->wait > longest) {
			longest = gate->outcome->wait;
			verdict->limited_by = gate->level;
		}
		/* Also a flow that is turned away ends another's time alone in the queue. */
		if (gate->queue && gate->outcome->found & HAS_RIVAL)
			gate->queue->crowded_until = gate->queue->tail;
	}
	EACH_GATE (gate, way) {
		int own = gate->outcome->found & IS_ALONE && gate->outcome->wait < longest
				  ? gate->outcome->found & IS_FULL
				  : gate->outcome->found;

		if (!dropped_by && own & (IS_FULL | IS_TOO_LONG))
			dropped_by = gate->level;
		found |= own;
	}
	verdict->dropped = !!dropped_by;
	if (setup.waiter && !(found & IS_FULL)) {
		verdict->marked = found & IS_LONG && packet->ecn && !setup.observes;
		verdict->dropped &= !verdict->marked || backlog->was_marked;
		backlog->was_marked = verdict->marked;
	}
	if (verdict->dropped)
		verdict->limited_by = dropped_by;
	else
		verdict->wait_ns = ticks_to_ns(longest);
}

/* Returns whether all that the terms ask for is there. */
static __always_inline int admit_find_way(struct way *way, const struct packet *packet, __u32 slot)
{
	const struct terms *terms = way->terms;
	struct common *state = map_at(&common, 0);
	struct tally *total = map_at(&totals, 0);

	if (!state || !total)
		return 0;
	way->target = way->rule = &state->target;
	way->own = &state->spare_address;
	way->lease = &total->lease;
	if (setup.has_rules && (terms->rule.unit || terms->share.is_own) &&
	    !(way->rule = map_at(&rule_pools, slot)))
		return 0;
	way->share = setup.shares && terms->share.is_own ? &way->rule->share : &way->target->share;
	if (setup.has_share_by) {
		way->at_rule = address_find(packet, &terms->rule_by, state);
		way->at_target = address_find(packet, &terms->target_by, state);
	}
	return !setup.has_addresses || !terms->address.unit ||
	       (way->own = address_find(packet, &terms->per, state));
}

/* Fills in the verdict of a packet that matched the rule in this slot. */
__noinline int admit(struct packet *packet, const struct terms *terms, struct flow *flow,
		     __u32 slot)
{
	struct way whole = {terms, flow}, *way = &whole;

	if (!packet || !terms || !flow || !admit_find_way(way, packet, slot))
		return 0;

	struct backlog *backlog = &flow->backlog;

	if (setup.waiter)
		depart_adopt(backlog, terms);
	packet->in_force_ns = terms->in_force_ns;
	EACH_GATE (gate, way)
		if (gate_is_on(gate))
			gate_examine(gate, packet, terms, backlog);
	if (setup.waiter && sparse_is_due(packet, backlog))
		admit_sparse(way, packet, terms, backlog);
	admit_judge(way, packet, backlog);
	if (packet->verdict.dropped)
		return 0;
	EACH_GATE (gate, way)
		if (gate_is_on(gate))
			gate_pass(gate, packet);
	if (setup.waiter == WAITER_FQ)
		depart_plan_fq(packet, backlog);
	if (setup.waiter == WAITER_HTB)
		depart_plan_htb(packet, terms, backlog,
				way->at_rule ? &way->rule->queue : &way->share->queue,
				way->at_rule ?: way->at_target);
	return 0;
}
