/* Admission in two phases: check every gate (see gate.h), then charge every gate, and never refund.
 * CPUs that race overdraw a bucket by one packet each, and later packets repay it. */
#pragma once

#include "gate.h"
#include "ration.h"
#include "codel.h"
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
			outcomes->at[i].found &= ~(IS_LONG | IS_TOO_LONG | IS_OVER_PART);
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

/* The packet waits for the slowest gate. HTB does that for a rule and the target. A flow that has a
 * queue to itself is judged there only if that is the slowest. A packet that cannot wait has no
 * backlog, so for it the whole queue is a policer's burst. Returns whether a drop would be a
 * signal, to a sender that may yet answer it. */
__noinline int admit_judge(const struct outcomes *outcomes, struct packet *packet,
			   struct flow *flow)
{
	enum level full_at = LEVEL_NONE, long_at = LEVEL_NONE;
	__u64 longest = 0;
	__u32 found = 0;

	if (!outcomes || !packet || !flow)
		return 0;

	struct verdict *verdict = &packet->verdict;

	EACH_GATE (i) {
		if (outcomes->at[i].wait > longest) {
			longest = outcomes->at[i].wait;
			verdict->limited_by = gate_level(i);
		}
		if (i < GATE_RULE)
			verdict->held_ns = ticks_to_ns(longest);
	}
	EACH_GATE (i) {
		__u32 own = outcomes->at[i].found;

		if ((own & IS_ALONE && outcomes->at[i].wait < longest) ||
		    (setup.at_ingress && packet->cannot_wait))
			own &= IS_FULL;
		if (!full_at && own & (IS_FULL | IS_OVER_PART))
			full_at = gate_level(i);
		if (!long_at && own & IS_LONG)
			long_at = gate_level(i);
		found |= own;
	}

	enum codel_answer answer =
		codel_judge(&flow->codel, found & IS_LONG, found & IS_TOO_LONG, packet->now_ns);

	verdict->marked = !full_at && answer == CODEL_SIGNAL && packet->ecn && !setup.observes;
	verdict->dropped = full_at || (answer != CODEL_PASS && !verdict->marked);
	if (verdict->dropped)
		verdict->limited_by = full_at ?: long_at;
	else
		verdict->wait_ns = ticks_to_ns(longest);
	return !full_at && (packet->key.proto == IPPROTO_TCP ||
			    !codel_is_ignored(&flow->codel, packet->now_ns));
}

/* Each flow of a flood of new ones would seem quiet. So the first packets of a sender's flows queue
 * as one flow. Senders are told apart by a hash, as in stochastic fair queueing. This lends that
 * flow's state to a new one, or takes it back. */
__noinline int admit_newcomer(const struct packet *packet, struct flow *flow, int lends)
{
	struct common *state = map_at(&common, 0);

	if (!packet || !flow || !state)
		return 0;

	__u64 hash = (packet->key.src[0] + packet->key.src[1] + packet->slot) * GOLDEN_64;
	struct newcomers *all = &state->newcomers[hash >> (64 - NEWCOMER_BITS)];

	if (lends) {
		__builtin_memcpy(flow->backlog.finish, all->finish, sizeof(all->finish));
		flow->codel = all->codel;
	} else {
		__builtin_memcpy(all->finish, flow->backlog.finish, sizeof(all->finish));
		all->codel = flow->codel;
		flow->codel = (struct codel){};
	}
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
		depart_adopt(flow, params);
		sparse_note(packet, backlog);
		if (!flow->seen_ns)
			admit_newcomer(packet, flow, 1);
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

	int is_signal = setup.qdisc && admit_judge(&outcomes, packet, flow);

	/* What arrives has crossed the line, so a signal's drop is charged. A flood's is not, or
	 * nothing would pass. Only a departure time can make other packets wait for it. */
	int pays = !packet->verdict.dropped || (is_signal && setup.at_ingress && setup.stamps);

	EACH_GATE (i) {
		if (!pays)
			break;
		if (i == GATE_TARGET && pays_later)
			defer_charge(packet, params);
		else if (gate_bucket(params, i)->unit)
			gate_pass(&outcomes.at[i], packet, params, flow);
	}
	if (!flow->seen_ns && setup.qdisc)
		admit_newcomer(packet, flow, 0);
	if (packet->verdict.dropped)
		return 0;
	if (setup.qdisc == QDISC_FQ || setup.at_ingress)
		packet->verdict.held_ns = setup.stamps ? packet->verdict.wait_ns : 0;
	if (setup.stamps)
		depart_by_fq(packet, flow);
	if (setup.qdisc == QDISC_HTB)
		depart_by_htb(packet, params, backlog);
	return 0;
}
