/* Hierarchical token buckets. A gate is one bucket as one packet meets it. The packet is examined
 * at each of its gates, and if it passes, each is charged.
 *
 * Here and elsewhere, a __noinline function is verified once, on its own, where inlining it would
 * multiply the verifier's paths. In return it must check its pointers. For the same reason each of
 * the two steps looks its gate up anew. */
#pragma once

#include "address.h"
#include "depart.h"
#include "share.h"
#include "sparse.h"
#include "subscriber.h"

/* HTB keeps its own time, so a packet may leave a little before the time that was estimated. */
#define HTB_EARLY_NS (2 * NS_PER_MS)

/* From the inside out. */
enum gate_kind {
	GATE_FLOW,
	GATE_ADDRESS,
	GATE_RULE,
	GATE_TARGET
};

/* A gate of the packet's chain, and what the packet finds there. */
struct outcome {
	__u64 wait;
	__u16 found; /* a set of enum finding */
	__u8 kind;   /* an enum gate_kind */
	__u8 level;  /* as verdict.limited_by */
};

struct gate {
	const struct bucket *bucket;
	struct clock *clock;
	struct queue *queue; /* NULL for a 5-tuple's own bucket, and so is finish */
	union {
		__u64 *finish;             /* the flow's, in that queue */
		__u64 *allowance_empty_at; /* the flow's, at a policer */
	};
	struct clock *peak;      /* NULL but for a rule and the target */
	struct lease *lease;     /* NULL but for a target that polices */
	struct share *share;     /* NULL but for a target that is divided */
	struct address *address; /* NULL but under share-by */
	struct ration *ration;   /* NULL but for a rule and the target */
};

static __always_inline enum level gate_level(enum gate_kind kind)
{
	return kind == GATE_TARGET ? LEVEL_TARGET : kind == GATE_RULE ? LEVEL_RULE : LEVEL_FLOW;
}

/* Whether HTB holds the gate's rate, where there is a tree. Any other takes a departure time. */
static __always_inline int gate_has_class(enum gate_kind kind)
{
	return kind >= GATE_RULE;
}

/* Each gate of a chain has its own. */
static __always_inline __u32 gate_bit(const struct outcome *at)
{
	return 1 << at->kind;
}

static __always_inline int gate_find_target(struct gate *gate, const struct packet *packet,
					    const struct params *params, struct flow *flow,
					    struct common *state)
{
	struct shared_bucket *shared = &state->target;
	struct cpu_totals *total;

	*gate = (struct gate){&params->target, &shared->clock,
			      &shared->queue,  {&flow->backlog.finish[IN_TARGET]},
			      &shared->peak,   .ration = &shared->ration};
	/* A shaper's leases are for the fast path only: here they would hide its queue. */
	if (setup.has_leases && params->target.lease && !params->target.fair_wait &&
	    (total = map_at(&totals, 0)))
		gate->lease = &total->lease;
	if (setup.has_share_by)
		gate->address = address_find(packet, &params->target_by, state);
	if (!setup.shares)
		return 1;
	if (params->share.is_own && !(shared = map_at(&rule_pools, packet->slot)))
		return 0;
	gate->share = &shared->share;
	gate->queue = &shared->share.queue;
	gate->ration = &shared->share.ration;
	return 1;
}

/* Returns whether the gate's state is there. */
static __always_inline int gate_find(struct gate *gate, enum gate_kind kind,
				     const struct packet *packet, const struct params *params,
				     struct flow *flow)
{
	struct common *state = map_at(&common, 0);
	struct subscriber *subscriber;
	struct address *own;
	struct shared_bucket *shared;

	if (!state)
		return 0;
	if (setup.has_flow_buckets && kind == GATE_FLOW) {
		*gate = (struct gate){&params->flow, &flow->clock};
	} else if (setup.subscriber_side && kind == GATE_ADDRESS && packet->subscriber) {
		if (!(subscriber = subscriber_of(packet)))
			return 0;
		*gate = (struct gate){&params->address,
				      &subscriber_direction(subscriber)->clock,
				      &subscriber_direction(subscriber)->queue,
				      {&flow->backlog.finish[IN_ADDRESS]}};
	} else if (setup.has_addresses && kind == GATE_ADDRESS) {
		if (!(own = address_find(packet, &params->per, state)))
			return 0;
		*gate = (struct gate){&params->address,
				      &own->clock,
				      &own->queue,
				      {&flow->backlog.finish[IN_ADDRESS]}};
	} else if (setup.has_rules && kind == GATE_RULE) {
		if (!(shared = map_at(&rule_pools, packet->slot)))
			return 0;
		*gate = (struct gate){&params->rule,  &shared->clock,
				      &shared->queue, {&flow->backlog.finish[IN_RULE]},
				      &shared->peak,  .ration = &shared->ration};
		if (setup.has_share_by)
			gate->address = address_find(packet, &params->rule_by, state);
	} else {
		return gate_find_target(gate, packet, params, flow, state);
	}
	return 1;
}

/* Returns the clock's wait. */
__noinline __u64 gate_debt(const struct bucket *bucket, struct clock *clock,
			   const struct lease *lease, const struct packet *packet)
{
	if (!bucket || !clock || !packet)
		return 0;

	__u64 unit = bucket->unit, cost = packet_cost(packet, bucket, unit);

	if (setup.has_leases && lease && lease_left(lease, bucket) >= cost)
		return 0;
	if (clock->unit != unit || clock->queue != bucket->queue)
		bucket_convert(clock, bucket, cost, packet->now_ns << TICK_BITS,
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

/* Finds how long the packet would wait at the gate, and whether it may. It charges no bucket. */
__noinline int gate_examine(struct outcome *outcome, const struct packet *packet,
			    const struct params *params, struct flow *flow)
{
	struct gate gate;

	if (!outcome || !packet || !params || !flow)
		return 0;
	outcome->found = IS_FULL;
	outcome->wait = 0;
	if (!gate_find(&gate, outcome->kind, packet, params, flow))
		return 0;

	const struct bucket *bucket = gate.bucket;
	__u64 debt = gate_debt(bucket, gate.clock, gate.lease, packet);

	if (debt <= gate_room(&gate, &flow->backlog, packet)) {
		outcome->found = 0;
	} else if (!bucket->fair_wait && bucket->sparse_burst &&
		   sparse_passes_policer(bucket, gate.queue, gate.allowance_empty_at, packet)) {
		outcome->found = 0;
		return 0;
	}
	if (!setup.qdisc)
		return 0;

	struct turn turn = {debt, debt, packet_cost(packet, bucket, bucket->unit),
			    MAX(bucket->queue, gate.clock->gso_room)};

	if (debt)
		outcome->found |= HAS_DEBT;
	if (setup.shares && gate.share &&
	    (share_take_turn(&params->share, gate.share, &turn, bucket) ||
	     turn.wait > gate_room(&gate, &flow->backlog, packet)))
		outcome->found |= IS_FULL;
	/* An earlier place is another packet's too, and the two would queue in the modem behind a
	 * subscriber's plan. An HTB leaf without fq has no earlier place to give. */
	outcome->found |= queue_place(bucket, gate.queue, gate.address, gate.finish, &turn,
				      !setup.stamps || outcome->kind == GATE_ADDRESS);
	outcome->found |= sparse_examine(bucket, gate.queue, packet, outcome->found);
	outcome->wait = turn.wait;
	return 0;
}

__noinline int gate_charge(const struct bucket *bucket, struct clock *clock, struct lease *lease,
			   const struct packet *packet)
{
	if (!bucket || !clock || !packet)
		return 0;

	__u64 cost = packet_cost(packet, bucket, bucket->unit), now = packet->now_ns << TICK_BITS;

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

/* Charges the bucket for a packet that passes, and books its place in the queue. */
__noinline int gate_pass(const struct outcome *outcome, struct packet *packet,
			 const struct params *params, struct flow *flow)
{
	struct gate gate;

	if (!outcome || !packet || !params || !flow ||
	    !gate_find(&gate, outcome->kind, packet, params, flow))
		return 0;

	const struct bucket *bucket = gate.bucket;

	if (setup.has_peaks && bucket->peak_unit)
		gate_peak(bucket, gate.clock, gate.peak, packet, outcome->level);
	gate_charge(bucket, gate.clock, gate.lease, packet);
	if (!setup.qdisc || !bucket->fair_wait)
		return 0;

	__u64 cost = packet_cost(packet, bucket, bucket->unit);

	queue_join(gate.queue, gate.address, gate.finish, cost, packet);
	if (setup.qdisc == QDISC_HTB && setup.has_share_by)
		depart_pick_lane(packet, gate.queue, gate.address);
	if (setup.shares && gate.share)
		cost = share_charge(&params->share, gate.share, cost);
	if (outcome->found & HAS_QUEUE && packet->verdict.skipped)
		sparse_spend(bucket, gate.queue, SPARSE_DIVISOR * cost,
			     packet->now_ns << TICK_BITS);
	return 0;
}
