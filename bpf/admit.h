/* Admission in two phases: check every gate (see gate.h), then charge every gate, and never refund.
 * CPUs that race overdraw a bucket by one packet each, and later packets repay it. */
#pragma once

#include "gate.h"
#include "ration.h"
#include "defer.h"

struct outcomes {
	struct outcome at[GATES];
};

#define EACH_GATE(index)                                                                           \
	_Pragma("unroll") for (int index = 0; index < GATES; index++) if (gate_is_loaded(index))

/* ARP and neighbour discovery pass on an allowance of their own, so that a limit cannot cut the
 * link off. Beyond it they are traffic like any other. */
#define CONTROL_BYTES 256
/* That is 100 packets a second, and 200 at once. */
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

/* In the queues that subscribers divide, a packet within its minimum is not judged by its backlog.
 */
__noinline int admit_minimum(struct outcomes *outcomes, const struct packet *packet,
			     const struct params *params, struct flow *flow)
{
	if (!outcomes || !packet)
		return 0;
	EACH_GATE (i) {
		if (i < GATE_RULE)
			continue;
		ration_examine(&outcomes->at[i], packet, params, flow);
		if (packet->is_within_minimum)
			outcomes->at[i].found &= ~(IS_LONG | IS_TOO_LONG);
		else if (outcomes->at[i].found & IS_RESERVED)
			outcomes->at[i].found |= IS_FULL;
	}
	return 0;
}

/* A sparse packet skips all of its queues, or none. */
__noinline int admit_skip(struct outcomes *outcomes, struct packet *packet, int streak)
{
	__u32 found = 0;

	if (!outcomes || !packet)
		return 0;
	EACH_GATE (i)
		found |= outcomes->at[i].found;
	/* While there is credit every flow is light, so only its pace shows a stream for bulk. */
	if (!(found & HAS_QUEUE) || found & MUST_QUEUE ||
	    (!(found & HAS_DEBT) && streak == -LONGEST_STREAK))
		return 0;
	packet->verdict.skipped = 1;
	EACH_GATE (i) {
		if (outcomes->at[i].found & HAS_QUEUE) {
			outcomes->at[i].wait = 0;
			outcomes->at[i].found = HAS_QUEUE;
		}
	}
	return 0;
}

/* The packet waits for the slowest gate. A backlog that is too long is dropped, though not before
 * one mark. A flow that has a queue to itself is judged there only if that is the slowest. A
 * packet that cannot wait has no backlog, so for it the whole queue is a policer's burst. */
__noinline int admit_judge(const struct outcomes *outcomes, struct packet *packet,
			   struct backlog *backlog)
{
	enum level dropped_by = LEVEL_NONE;
	__u64 longest = 0;
	__u32 found = 0;

	if (!outcomes || !packet || !backlog)
		return 0;

	struct verdict *verdict = &packet->verdict;

	EACH_GATE (i) {
		if (outcomes->at[i].wait > longest) {
			longest = outcomes->at[i].wait;
			verdict->limited_by = gate_level(i);
		}
	}
	EACH_GATE (i) {
		__u32 own = outcomes->at[i].found;

		if ((own & IS_ALONE && outcomes->at[i].wait < longest) ||
		    (setup.at_ingress && packet->cannot_wait))
			own &= IS_FULL;
		if (!dropped_by && own & (IS_FULL | IS_TOO_LONG))
			dropped_by = gate_level(i);
		found |= own;
	}
	verdict->dropped = !!dropped_by;
	if (!(found & IS_FULL)) {
		verdict->marked = found & IS_LONG && packet->ecn && !setup.observes;
		verdict->dropped &= !verdict->marked || backlog->was_marked;
		backlog->was_marked = verdict->marked;
	}
	if (verdict->dropped)
		verdict->limited_by = dropped_by;
	else
		verdict->wait_ns = ticks_to_ns(longest);
	return 0;
}

/* Fills in the verdict. */
__noinline int admit(struct packet *packet, const struct params *params, struct flow *flow)
{
	struct outcomes outcomes = {};
	struct outcome *target = &outcomes.at[GATE_TARGET];

	if (!packet || !params || !flow)
		return 0;

	struct backlog *backlog = &flow->backlog;

	packet->in_force_ns = params->in_force_ns;
	if (setup.qdisc) {
		depart_adopt(backlog, params);
		packet->is_sparse = sparse_is_due(packet, backlog);
	}
	EACH_GATE (i) {
		outcomes.at[i].index = i;
		if (!gate_bucket(params, i)->unit)
			continue;
		gate_examine(&outcomes.at[i], packet, params, flow);
		if (!setup.qdisc && outcomes.at[i].found) {
			packet->verdict.limited_by = gate_level(i);
			return 0;
		}
	}
	if (setup.subscriber_side && setup.has_share_by)
		admit_minimum(&outcomes, packet, params, flow);
	if (setup.qdisc && packet->is_sparse)
		admit_skip(&outcomes, packet, backlog->streak);

	int pays_later = setup.deferred_rules && params->is_deferred &&
			 !(target->found & IS_FULL) &&
			 outcomes.at[GATE_RULE].wait > target->wait + DEFER_LEAD;

	if (pays_later)
		target->found = 0;
	packet->verdict.dropped = 0;
	if (setup.qdisc)
		admit_judge(&outcomes, packet, backlog);
	if (packet->verdict.dropped)
		return 0;
	EACH_GATE (i) {
		if (i == GATE_TARGET && pays_later)
			defer_charge(packet, params);
		else if (gate_bucket(params, i)->unit)
			gate_pass(&outcomes.at[i], packet, params, flow);
	}
	if (setup.qdisc == QDISC_FQ)
		depart_by_fq(packet, backlog);
	if (setup.qdisc == QDISC_HTB)
		depart_by_htb(packet, params, backlog);
	return 0;
}
