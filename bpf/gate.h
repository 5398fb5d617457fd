/* A gate is one bucket as one packet meets it.
 *
 * Here and elsewhere, a __noinline function is verified once, on its own, where inlining it would
 * multiply the verifier's paths. In return it must check its pointers. */
#pragma once

#include "share.h"
#include "sparse.h"

/* HTB keeps its own time, so a packet may leave a little before the time that was estimated. */
#define HTB_EARLY_NS (2 * NS_PER_MS)

/* What the packet finds at a gate. */
struct outcome {
	__u64 wait;
	int found; /* a set of enum finding */
};

struct gate {
	enum level level;
	int is_loaded; /* whether the limit can have this gate at all */
	const struct bucket *bucket;
	struct clock *clock;
	struct queue *queue; /* NULL for a 5-tuple's own bucket, and so is finish */
	__u64 *finish;       /* the flow's, in that queue */
	struct clock *peak;
	struct lease *lease;     /* NULL but for the target */
	struct share *share;     /* NULL but for a target that is divided */
	struct address *address; /* NULL but under share-by */
	struct outcome *outcome;
};

static __always_inline int gate_is_on(const struct gate *gate)
{
	return gate->is_loaded && gate->bucket->unit;
}

static __always_inline __u64 gate_cost(const struct gate *gate, const struct packet *packet)
{
	return packet_cost(packet, gate->bucket, gate->bucket->unit);
}

/* A shaper's leases are for the fast path only: here they would hide its queue. */
static __always_inline int gate_uses_lease(const struct bucket *bucket, const struct lease *lease)
{
	return setup.has_leases && lease && bucket->lease && !bucket->fair_wait;
}

__noinline __u64 gate_debt(const struct bucket *bucket, struct clock *clock,
			   const struct lease *lease, const struct packet *packet)
{
	if (!bucket || !clock || !packet)
		return 0;

	__u64 unit = bucket->unit, cost = packet_cost(packet, bucket, unit);

	if (gate_uses_lease(bucket, lease) && lease_left(lease, bucket) >= cost)
		return 0;
	if (clock->unit != unit || clock->queue != bucket->queue)
		bucket_convert(clock, bucket, cost, packet->now_ns << TICK_BITS,
			       (packet->now_ns - MIN(packet->now_ns, packet->in_force_ns))
				       << TICK_BITS);
	return clock_wait(clock, unit, packet->now_ns << TICK_BITS);
}

/* One offloaded packet can fill a short queue, and TCP stalls after a drop with nothing in flight.
 * So such a packet stretches the queue to twice its size, until as much again has followed it. */
static __always_inline void gate_stretch(struct clock *clock, const struct packet *packet,
					 __u64 cost)
{
	__u64 stretch = READ_ONCE(clock->stretch);

	stretch -= MIN(stretch, cost);
	clock->stretch = packet->segments > 1 ? MAX(stretch, 2 * cost) : stretch;
}

/* Only a flow with nothing waiting may use the stretch. */
static __always_inline int gate_is_full(const struct gate *gate, __u64 wait,
					const struct backlog *backlog, const struct packet *packet)
{
	__u64 soon_ns = packet->now_ns + (setup.waiter == WAITER_HTB ? HTB_EARLY_NS : 0);

	return wait > gate->bucket->queue &&
	       (!setup.waiter || wait > gate->clock->stretch || backlog->departs_ns > soon_ns);
}

/* Finds how long the packet would wait here, and whether it may. It charges no bucket. */
static __always_inline void gate_examine(const struct gate *gate, const struct packet *packet,
					 const struct terms *terms, const struct backlog *backlog)
{
	const struct bucket *bucket = gate->bucket;
	__u64 debt = gate_debt(bucket, gate->clock, gate->lease, packet);

	if (gate_is_full(gate, debt, backlog, packet)) {
		if (gate->queue && !bucket->fair_wait && bucket->sparse_burst &&
		    sparse_passes_policer(bucket, gate->queue, gate->finish, packet))
			return;
		gate->outcome->found = IS_FULL;
	}
	if (!setup.waiter)
		return;

	struct turn turn = {debt, debt, gate_cost(gate, packet), gate->clock->stretch};

	if (gate->share) {
		share_take_turn(&terms->share, gate->share, &turn, packet->now_ns << TICK_BITS);
		/* A share that is passed over can stay full for seconds. Its connections then
		 * live on the allowance. */
		if (gate_is_full(gate, turn.wait, backlog, packet))
			gate->outcome->found = IS_FULL | IS_LIGHT;
	}
	gate->outcome->found |= queue_place(bucket, gate->queue, gate->address,
					    gate->queue ? *gate->finish : 0, &turn);
	gate->outcome->found |= debt ? HAS_DEBT : 0;
	gate->outcome->wait = turn.wait;
}

/* Whether a sparse packet has a queue to skip here. Under HTB or a peak there may be one that the
 * clock does not show. */
static __always_inline int gate_has_queue(const struct gate *gate, const struct packet *packet)
{
	return gate->is_loaded && gate->queue && gate->bucket->fair_wait &&
	       (setup.waiter == WAITER_HTB || gate->outcome->found & HAS_DEBT ||
		(setup.has_peaks && gate->bucket->peak_unit && packet->bytes <= SMALL_BYTES));
}

__noinline int gate_charge(const struct bucket *bucket, struct clock *clock, struct lease *lease,
			   const struct packet *packet)
{
	if (!bucket || !clock || !packet)
		return 0;

	__u64 cost = packet_cost(packet, bucket, bucket->unit), now = packet->now_ns << TICK_BITS;

	if (setup.waiter && bucket->queue)
		gate_stretch(clock, packet, cost);
	if (gate_uses_lease(bucket, lease))
		lease_charge(lease, clock, bucket, cost, now);
	else
		clock_charge(clock, bucket->burst, cost, now);
	return 0;
}

/* The peak is a second clock with no burst, which only delays. A packet reaches it after the whole
 * queue's wait. If the peak is free by then, it does not hold up an earlier turn. */
__noinline int gate_peak(const struct bucket *bucket, const struct clock *clock, struct clock *peak,
			 struct packet *packet, enum level level)
{
	if (!bucket || !clock || !peak || !packet)
		return 0;

	struct verdict *verdict = &packet->verdict;
	__u64 now = packet->now_ns << TICK_BITS;
	__u64 debt = verdict->skipped ? 0 : clock_wait(clock, bucket->unit, now);

	clock_adopt(peak, bucket->peak_unit + 3 * bucket->unit + bucket->queue, now);

	__u64 held = clock_wait(peak, 0, now), held_ns = ticks_to_ns(held);

	clock_charge(peak, 0, packet_cost(packet, bucket, bucket->peak_unit), now + debt);
	if (held > debt && held_ns > verdict->wait_ns && !verdict->skipped) {
		verdict->wait_ns = held_ns;
		verdict->limited_by = level;
	}
	return 0;
}

/* Charges the bucket for a packet that passes, and books its place in the queue. */
static __always_inline void gate_pass(const struct gate *gate, struct packet *packet)
{
	if (setup.has_peaks && gate->peak && gate->bucket->peak_unit)
		gate_peak(gate->bucket, gate->clock, gate->peak, packet, gate->level);
	gate_charge(gate->bucket, gate->clock, gate->lease, packet);
	if (!setup.waiter || !gate->queue || !gate->bucket->fair_wait)
		return;

	__u64 cost = gate_cost(gate, packet);

	queue_join(gate->queue, gate->address, gate->finish, cost);
	if (gate->share)
		__sync_fetch_and_add(&gate->share->owed, cost);
}
