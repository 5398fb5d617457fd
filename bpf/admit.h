/* Decides a packet: check every gate, then charge every gate, and never refund. CPUs that race
 * overdraw a bucket by one packet each, and later packets repay it. */
#pragma once

#include "gate.h"

#define GATES 4
#define EACH_GATE(gate, gates)                                                                     \
	_Pragma("unroll") for (struct gate *gate = gates; gate < gates + GATES; gate++)

/* ARP and neighbour discovery pass on an allowance of their own, so that a limit cannot cut the
 * link off. Beyond it they are traffic like any other. */
#define CONTROL_BYTES 256
#define CONTROL_COST ((10 * NS_PER_MS) << TICK_BITS)
#define CONTROL_BURST (200 * CONTROL_COST)

struct verdict {
	__u64 wait_ns;
	__u32 priority; /* for HTB; 0 goes by no class */
	__u8 dropped, marked, skipped;
	__u8 limited_by;
};

static __always_inline int admit_control(const struct packet *packet, struct clock *clock,
					 __u64 now)
{
	if (!packet->control || packet->bytes > CONTROL_BYTES || clock_wait(clock, 0, now))
		return 0;
	clock_charge(clock, CONTROL_BURST, CONTROL_COST, now);
	return 1;
}

static __always_inline int admit_skip(struct gate *gates, __u64 now)
{
	EACH_GATE (gate, gates)
		if (!gate_lets_skip(gate, now))
			return 0;
	EACH_GATE (gate, gates)
		gate_skip(gate, now);
	return 1;
}

/* Puts the packet in the queue of the gate that holds it longest, and returns its wait. A flow
 * past half its share is marked, and past all of it dropped, though not before one mark. */
static __always_inline __u64 admit_queue(struct __sk_buff *skb, const struct gate *holder,
					 struct flow *flow, __u64 now_ns, struct verdict *verdict)
{
	const struct bucket *bucket = holder->bucket;
	__u64 wait = holder->wait, owned = queue_backlog(flow, now_ns) << TICK_BITS;
	__u32 flows = 1;

	if (!bucket->share)
		return wait;
	if (holder->queue)
		flows = queue_count_flows(holder->queue, flow,
					  (2 * (wait + bucket->share)) >> TICK_BITS, now_ns);

	__u64 share = queue_share(bucket, flows, wait);

	owned = MIN(owned, wait);
	verdict->marked = owned > share / 2 && !setup.observes && bpf_skb_ecn_set_ce(skb);
	verdict->dropped = owned > share && (!verdict->marked || flow->warned);
	flow->warned = verdict->marked;
	if (verdict->dropped)
		return 0;
	flow->backlog_ns = (owned + holder->cost) >> TICK_BITS;
	flow->backlog_at_ns = now_ns;
	return queue_fair_wait(flow, flows, holder->cost, wait, now_ns);
}

static __always_inline void admit(struct __sk_buff *skb, const struct packet *packet,
				  struct gate *gates, const struct class *class, struct flow *flow,
				  __u64 now_ns, struct verdict *verdict)
{
	__u64 now = now_ns << TICK_BITS, wait = 0;
	struct gate holder = {};

	EACH_GATE (gate, gates)
		gate_check(gate, packet, class, now_ns);
	if (setup.waiter && queue_is_sparse(packet, flow, now_ns))
		verdict->skipped = admit_skip(gates, now);

	/* The longest wait goes to the holder, the second longest to `wait`. */
	EACH_GATE (gate, gates) {
		if (!gate->wait)
			continue;
		if (!setup.waiter || gate->wait > gate->bucket->queue) {
			verdict->dropped = 1;
			verdict->limited_by = gate->level;
			return;
		}
		wait = MAX(wait, MIN(gate->wait, holder.wait));
		if (gate->wait > holder.wait)
			holder = *gate;
	}
	if (holder.bucket) {
		__u64 held = admit_queue(skb, &holder, flow, now_ns, verdict);

		verdict->limited_by = holder.level;
		if (verdict->dropped)
			return;
		wait = MAX(wait, held);
	}

	EACH_GATE (gate, gates) {
		__u64 peak = setup.waiter ? gate_peak(gate, now) : 0;

		gate_charge(gate, now);
		if (peak > wait && !verdict->skipped) {
			wait = peak;
			verdict->limited_by = gate->level;
		}
	}
	verdict->wait_ns = (wait + (1 << TICK_BITS) - 1) >> TICK_BITS;
}

/* Notes when the packet will leave and, under HTB, chooses its class. */
static __always_inline void admit_depart(const struct class *class, struct pool *pool,
					 struct flow *flow, __u64 now_ns, struct verdict *verdict)
{
	if (setup.waiter != WAITER_HTB) {
		if (verdict->wait_ns)
			flow->departs_ns = now_ns + verdict->wait_ns;
		return;
	}
	verdict->priority = class->bulk_priority;
	if (!class->sparse_priority)
		return;
	if (verdict->skipped) {
		verdict->priority = class->sparse_priority;
		return;
	}
	if (class->has_lanes) {
		queue_pick_lane(pool, flow, now_ns);
		pool->lane_used_ns[flow->lane % LANES] = now_ns + verdict->wait_ns;
		verdict->priority += flow->lane % LANES;
	}
	flow->departs_ns = now_ns + verdict->wait_ns;
}
