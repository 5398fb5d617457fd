/* Hierarchical token buckets. A gate is one bucket as one packet meets it. The packet is examined
 * at each of its gates, and if it passes, each is charged.
 *
 * Here and elsewhere, a __noinline function is verified once, on its own, where inlining it would
 * multiply the verifier's paths. In return it must check its pointers. For the same reason each of
 * the two steps looks its gate up anew. */
#pragma once

#include "depart.h"
#include "gate_find.h"
#include "sparse.h"

/* HTB keeps its own time, so a packet may leave a little before the time that was estimated. */
#define HTB_EARLY_NS (2 * NS_PER_MS)

/* TCP pauses after a drop, so an address may be as far ahead at a phantom queue as at a policer. */
#define PHANTOM_BURST ((250 * NS_PER_MS) << TICK_BITS)

/* A group's guard has this many times its queue for a burst, as packets that have waited elsewhere
 * may leave together. */
#define GUARD_QUEUES 3

/* Returns the clock's wait. */
__noinline __u64 gate_debt(const struct bucket *bucket, struct clock *clock,
			   const struct lease *lease, const struct packet *packet)
{
	if (!bucket || !clock || !packet)
		return 0;

	__u64 unit = bucket->unit;

	if (setup.has_leases && lease &&
	    lease_left(lease, bucket) >= packet_cost(packet, bucket, unit))
		return 0;
	if (unlikely(clock->unit != unit || clock->queue != bucket->queue))
		bucket_convert(clock, bucket, packet_cost(packet, bucket, unit),
			       packet->now_ns << TICK_BITS,
			       (packet->now_ns - MIN(packet->now_ns, packet->in_force_ns))
				       << TICK_BITS);
	return clock_wait(clock, unit, packet->now_ns << TICK_BITS);
}

/* One offloaded packet can fill a short queue, and TCP stalls after a drop with nothing in flight.
 * So such a packet makes room for twice its size, until as much again has followed it. */
static __always_inline void gate_make_gso_room(struct clock *clock, const struct packet *packet,
					       __u64 cost)
{
	__u64 room = READ_ONCE(clock->gso_room);

	room -= MIN(room, cost);
	clock->gso_room = packet->segments > 1 ? MAX(room, 2 * cost) : room;
}

/* Only a flow with nothing waiting may use that room. */
static __always_inline __u64 gate_room(const struct gate *gate, const struct backlog *backlog,
				       const struct packet *packet)
{
	__u64 soon_ns = packet->now_ns + (setup.qdisc == QDISC_HTB ? HTB_EARLY_NS : 0);

	if (!setup.qdisc || backlog->departs_ns > soon_ns)
		return gate->bucket->queue;
	return MAX(gate->bucket->queue, gate->clock->gso_room);
}

/* Finds the packet's place in the gate's queue, given its turn at the whole bucket. */
static __always_inline void gate_place(struct gate *gate, struct outcome *outcome,
				       struct turn *turn, const struct packet *packet,
				       const struct params *params, struct flow *flow)
{
	const struct bucket *bucket = gate->bucket;

	if (setup.shares && gate->share) {
		const struct division *division = &packet->division;

		if (setup.rule_levels > 1 && division->held_at)
			outcome->level = gate_level(GATE_RULE, params->level - division->held_at);
		if (division->debt)
			outcome->found |= HAS_DEBT;
		if (share_take_turn(&params->share, gate->share, turn, bucket, division) ||
		    turn->wait > gate_room(gate, &flow->backlog, packet))
			outcome->found |= IS_FULL;
	}
	/* An earlier place is another packet's too, and the two would queue in the modem behind a
	 * subscriber's plan. An HTB leaf without fq has no earlier place to give. */
	outcome->found |= queue_place(bucket, gate->queue, gate->address, gate->finish, turn,
				      !setup.stamps || outcome->kind == GATE_ADDRESS);
	outcome->found |= sparse_examine(bucket, gate->queue, packet, outcome->found);
	outcome->wait = turn->wait;
	if (gate_is_phantom(outcome->kind)) {
		outcome->found &= ~IS_OVER_PART;
		if (turn->wait > PHANTOM_BURST)
			outcome->found |= IS_OVER_PART;
	}
}

/* Finds how long the packet would wait at the gate, and whether it may. It charges no bucket.
 * Returns the node of the gate's parent. */
__apart __u32 gate_examine(struct outcome *outcome, const struct packet *packet,
			   const struct params *params, struct flow *flow)
{
	struct gate gate;

	if (!outcome || !packet || !params || !flow)
		return 0;
	outcome->found = IS_FULL;
	outcome->wait = 0;
	if (!gate_find(&gate, outcome, packet, params, flow))
		return 0;

	const struct bucket *bucket = gate.bucket;
	__u64 debt = bucket->unit ? gate_debt(bucket, gate.clock, gate.lease, packet) : 0;
	__u64 room = gate_room(&gate, &flow->backlog, packet);

	if (debt <= (setup.is_guard ? GUARD_QUEUES * room : room)) {
		outcome->found = 0;
	} else if (!bucket->fair_wait && bucket->sparse_burst &&
		   sparse_passes_policer(bucket, gate.queue, gate.allowance_empty_at, packet)) {
		outcome->found = 0;
		return gate.above;
	}
	if (!gate_has_queue(outcome->kind) || !bucket->unit || gate.is_branch)
		return gate.above;

	struct turn turn = {debt, debt, packet_cost(packet, bucket, bucket->unit),
			    MAX(bucket->queue, gate.clock->gso_room)};

	if (debt)
		outcome->found |= HAS_DEBT;
	gate_place(&gate, outcome, &turn, packet, params, flow);
	return gate.above;
}

__noinline int gate_charge(const struct bucket *bucket, struct clock *clock, struct lease *lease,
			   const struct packet *packet, __u64 cost)
{
	if (!bucket || !clock || !packet)
		return 0;

	__u64 now = packet->now_ns << TICK_BITS;

	if (setup.qdisc && bucket->queue)
		gate_make_gso_room(clock, packet, cost);
	if (setup.has_leases && lease)
		lease_charge(lease, clock, bucket, cost, now);
	else
		clock_charge(clock, bucket->burst, cost, now);
	return 0;
}

/* Changes with any setting that the peak's clock depends on. */
static __always_inline __u64 settings_fingerprint(const struct bucket *bucket)
{
	return (bucket->peak_unit * GOLDEN_64 + bucket->unit) * GOLDEN_64 + bucket->queue;
}

/* The peak is a second clock with no burst, which only delays. A packet reaches it after the whole
 * queue's wait. If the peak is free by then, it does not hold up an earlier turn. */
__noinline int gate_peak(const struct bucket *bucket, const struct clock *clock, struct clock *peak,
			 struct packet *packet, __u32 level)
{
	if (!bucket || !clock || !peak || !packet)
		return 0;

	struct verdict *verdict = &packet->verdict;
	__u64 now = packet->now_ns << TICK_BITS;
	__u64 debt = verdict->skipped ? 0 : clock_wait(clock, bucket->unit, now);

	clock_adopt(peak, settings_fingerprint(bucket), now);

	__u64 held = clock_wait(peak, 0, now), held_ns = ticks_to_ns(held);

	clock_charge(peak, 0, packet_cost(packet, bucket, bucket->peak_unit), now + debt);
	if (held > debt && held_ns > verdict->wait_ns && !verdict->skipped) {
		verdict->wait_ns = held_ns;
		verdict->limited_by = level;
	}
	return 0;
}

/* Charges the bucket for a packet that passes, and books its place in the queue. Returns the node
 * of the gate's parent. */
__apart __u32 gate_pass(const struct outcome *outcome, struct packet *packet,
			const struct params *params, struct flow *flow)
{
	struct gate gate;

	if (!outcome || !packet || !params || !flow ||
	    !gate_find(&gate, outcome, packet, params, flow))
		return 0;

	const struct bucket *bucket = gate.bucket;

	if (!bucket->unit)
		return gate.above;
	if (setup.has_peaks && bucket->peak_unit)
		gate_peak(bucket, gate.clock, gate.peak, packet, outcome->level);

	__u64 cost = packet_cost(packet, bucket, bucket->unit);

	gate_charge(bucket, gate.clock, gate.lease, packet, cost);
	if (!gate_has_queue(outcome->kind) || !bucket->fair_wait || gate.is_branch)
		return gate.above;
	queue_join(gate.queue, gate.address, gate.finish, cost, packet);
	if (setup.qdisc == QDISC_HTB && setup.has_share_by && gate_has_class(outcome->kind))
		depart_pick_lane(packet, gate.queue, gate.address);
	if (setup.shares && gate.share)
		cost = share_charge(params, gate.share, cost);
	if (outcome->found & HAS_QUEUE &&
	    (packet->verdict.skipped || gate_is_phantom(outcome->kind)))
		sparse_spend(bucket, gate.queue, SPARSE_DIVISOR * cost,
			     packet->now_ns << TICK_BITS);
	return gate.above;
}

static __always_inline const struct bucket *gate_outside_bucket(const struct outcome *at,
								const struct packet *packet,
								const struct parent *parent)
{
	return packet->slowed & gate_bit(at->kind, at->step) && setup.has_group ? &parent->slowed
										: &parent->bucket;
}

/* A site or a group with credit has no queue, and most of them have credit. If this one has, the
 * packet needs no place there, and the outcome moves on to the node of its parent. */
__noinline int gate_has_credit(struct outcome *at, const struct packet *packet)
{
	struct parent *parent = at ? parent_at(at->node) : NULL;

	if (!parent || !packet)
		return 0;

	const struct bucket *bucket = gate_outside_bucket(at, packet, parent);

	if (bucket->unit && gate_debt(bucket, &parent->clock, NULL, packet)) {
		parent->full_ns = packet->now_ns;
		return 0;
	}
	at->node = parent->above;
	return 1;
}

/* Is gate_pass for such a gate. */
__noinline __u32 gate_pass_on_credit(const struct outcome *at, const struct packet *packet)
{
	struct parent *parent = at ? parent_at(at->node) : NULL;

	if (!parent || !packet)
		return 0;

	const struct bucket *bucket = gate_outside_bucket(at, packet, parent);

	if (bucket->unit)
		gate_charge(bucket, &parent->clock, NULL, packet,
			    packet_cost(packet, bucket, bucket->unit));
	return parent->above;
}
