/* Decides a packet: check every gate, then charge every gate, and never refund. CPUs that race
 * overdraw a bucket by one packet each, and later packets repay it. */
#pragma once

#include "gate.h"

#define GATES 4
#define EACH_GATE(gate, gates)                                                                     \
	_Pragma("unroll") for (typeof(&*gates) gate = gates; gate < gates + GATES; gate++)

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

/* The usual case, a flow's and the target's bucket with credit in both, is decided without a call:
 * where the CPU guards its returns, each call costs about as much as this whole function. */
static __always_inline int admit_at_once(struct packet *packet, const struct terms *terms,
					 struct flow *flow, struct queue *target,
					 struct lease *lease)
{
	if ((setup.has_addresses && terms->address.unit) || (setup.has_rules && terms->rule.unit))
		return 0;

	__u64 flow_cost = packet_cost(packet, &terms->flow, terms->flow.unit);
	__u64 target_cost = packet_cost(packet, &terms->target, terms->target.unit);
	__u64 now = packet->now_ns << TICK_BITS;

	if ((setup.has_flow_buckets &&
	     !gate_is_open(&terms->flow, &flow->clock, NULL, flow_cost, now)) ||
	    !gate_is_open(&terms->target, &target->clock, lease, target_cost, now))
		return 0;
	if (setup.has_flow_buckets)
		gate_pay(&terms->flow, &flow->clock, NULL, packet, flow_cost);
	gate_pay(&terms->target, &target->clock, lease, packet, target_cost);
	if (setup.waiter == WAITER_HTB && terms->target.share && queue_is_sparse(packet, flow) &&
	    queue_lets_skip(&terms->target, target, now)) {
		queue_skip(&terms->target, target, target_cost, now);
		packet->verdict.skipped = 1;
	}
	return 1;
}

static __always_inline int admit_skip(struct gate *gates, const struct packet *packet)
{
	EACH_GATE (gate, gates)
		if (gate_has_line(gate) &&
		    !gate_lets_skip(gate->bucket, gate->queue, packet->now_ns << TICK_BITS))
			return 0;
	EACH_GATE (gate, gates) {
		if (gate_has_line(gate)) {
			gate_skip(gate->bucket, gate->queue, packet);
			gate->wait = 0;
		}
	}
	return 1;
}

/* Queues the packet at the gate with the longest wait. That gate may let it leave sooner, though
 * not before the others would. */
static __always_inline void admit_queue(const struct gate *gates, struct packet *packet,
					struct flow *flow)
{
	__u64 longest = 0, others = 0;

	EACH_GATE (gate, gates) {
		others = MAX(others, MIN(gate->wait, longest));
		longest = MAX(longest, gate->wait);
	}
	EACH_GATE (gate, gates) {
		if (!gate->is_loaded || gate->wait != longest)
			continue;
		packet->verdict.limited_by = gate->level;
		longest = queue_join(gate->bucket, gate->queue, flow, packet, longest);
		if (!packet->verdict.dropped)
			packet->verdict.wait_ns = ticks_to_ns(MAX(longest, others));
		return;
	}
}

/* Fills in the verdict. The address's and the rule's queues are used only if the terms have their
 * buckets. */
__noinline int admit(struct packet *packet, const struct terms *terms, struct flow *flow,
		     struct queue *address, struct queue *rule)
{
	struct common *state = map_at(&common, 0);
	struct tally *total = map_at(&totals, 0);

	if (!packet || !terms || !flow || !address || !rule || !state || !total)
		return 0;

	struct queue *target = &state->target.queue;
	struct verdict *verdict = &packet->verdict;
	struct gate gates[GATES] = {
		{LEVEL_FLOW, setup.has_flow_buckets, &terms->flow, &flow->clock},
		{LEVEL_FLOW, setup.has_addresses, &terms->address, &address->clock, address},
		{LEVEL_RULE, setup.has_rules, &terms->rule, &rule->clock, rule},
		{LEVEL_TARGET, 1, &terms->target, &target->clock, target, &total->lease},
	};
	__u64 any_wait = 0;

	EACH_GATE (gate, gates)
		if (gate_is_on(gate))
			gate->wait = gate_wait(gate->bucket, gate->clock, gate->lease, packet);
	if (setup.waiter && queue_is_sparse(packet, flow))
		verdict->skipped = admit_skip(gates, packet);
	EACH_GATE (gate, gates) {
		any_wait |= gate->wait;
		if (gate_is_full(gate, flow, packet)) {
			verdict->limited_by = gate->level;
			if (setup.waiter && gate->queue)
				queue_turn_away(gate->bucket, gate->queue, flow, packet);
			return 0;
		}
	}
	verdict->dropped = 0;
	if (setup.waiter && any_wait)
		admit_queue(gates, packet, flow);
	if (verdict->dropped)
		return 0;
	EACH_GATE (gate, gates) {
		if (!gate_is_on(gate))
			continue;
		gate_charge(gate->bucket, gate->clock, gate->lease, packet);
		if (setup.has_peaks && gate->level != LEVEL_FLOW && gate->bucket->peak_unit)
			gate_peak(gate->bucket, gate->queue, packet, gate->wait, gate->level);
	}
	return 0;
}
