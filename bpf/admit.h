/* Admission in two phases: check every gate (see chain.h), then charge every gate, and never
 * refund. CPUs that race overdraw a bucket by one packet each, and later packets repay it. */
#pragma once

#include "chain.h"
#include "codel.h"
#include "handback.h"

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

/* A sparse packet skips all of its queues, or none. While there is credit every flow is light, so
 * only its pace shows a stream for bulk. */
static __always_inline int admit_skips(__u32 found, int streak)
{
	return found & HAS_QUEUE && !(found & MUST_QUEUE) &&
	       (found & HAS_DEBT || streak != -LONGEST_STREAK);
}

/* The packet waits for the slowest gate. Returns whether a drop would be a signal, to a sender that
 * may yet answer it. */
__apart int admit_judge(const struct findings *sum, struct packet *packet, struct flow *flow)
{
	if (!sum || !packet || !flow)
		return 0;

	struct verdict *verdict = &packet->verdict;
	__u32 found =
		handback_may_stall() && packet->would_stall ? 0 : sum->found | sum->found_alone;
	enum codel_answer answer =
		codel_judge(&flow->codel, found & IS_LONG, found & IS_TOO_LONG, packet->now_ns);

	/* fq serves new flows first, so a backlog of them would starve all others. */
	if (packet->is_of_flood && sum->wait)
		answer = CODEL_UNRESPONSIVE;
	packet->is_of_flood = !flow->seen_ns && answer == CODEL_UNRESPONSIVE;
	verdict->held_ns = ticks_to_ns(sum->held);
	verdict->marked = !sum->full_at && answer == CODEL_SIGNAL && packet->ecn && !setup.observes;
	verdict->dropped = sum->full_at || (answer != CODEL_PASS && !verdict->marked);
	verdict->limited_by = sum->slowest;
	if (verdict->dropped)
		verdict->limited_by = sum->full_at ?: sum->long_at ?: sum->slowest;
	else
		verdict->wait_ns = ticks_to_ns(sum->wait);
	return !sum->full_at && !packet->is_of_flood &&
	       (packet->key.proto == IPPROTO_TCP ||
		!codel_is_ignored(&flow->codel, packet->now_ns));
}

/* Each flow of a flood of new ones would seem quiet. So the first packets of a sender's flows queue
 * as one flow. Senders are told apart by a hash, as in stochastic fair queueing. This lends that
 * flow's state to a new one, or takes it back. */
__apart int admit_newcomer(struct packet *packet, struct flow *flow, int lends)
{
	struct common *state = map_at(&common, 0);

	if (!packet || !flow || !state)
		return 0;

	__u64 hash = (packet->key.src[0] + packet->key.src[1] + packet->slot) * GOLDEN_64;
	struct newcomers *all = &state->newcomers[hash >> (64 - NEWCOMER_BITS)];

	if (lends) {
		__builtin_memcpy(flow->backlog.finish, all->finish, sizeof(all->finish));
		flow->codel = all->codel;
		packet->is_of_flood = packet->now_ns < all->flood_ends_ns;
	} else {
		__builtin_memcpy(all->finish, flow->backlog.finish, sizeof(all->finish));
		all->codel = flow->codel;
		if (packet->is_of_flood)
			all->flood_ends_ns = packet->now_ns + CODEL_INTERVAL_NS;
		flow->codel = (struct codel){};
	}
	return 0;
}

/* HTB lends to leaves by fixed turns, so a branch would lose the turns of its idle shares. Where
 * shares may nest, a packet therefore also waits for the time that share.h has given it. */
static __always_inline int admit_has_branches(const struct params *params)
{
	return setup.stamps && setup.shares && setup.rule_levels > 1 && params->divisions;
}

/* Fills in the verdict. */
__apart int admit(struct packet *packet, const struct params *params, struct flow *flow)
{
	struct walk walk = {};

	if (!packet || !params || !flow)
		return 0;

	struct backlog *backlog = &flow->backlog;

	packet->in_force_ns = params->in_force_ns;
	if (setup.qdisc) {
		depart_adopt(flow, params);
		sparse_note(packet, backlog);
		if (!flow->seen_ns)
			admit_newcomer(packet, flow, 1);
	} else if (setup.has_site_tree || setup.has_group) {
		packet->is_sparse = packet->bytes <= SMALL_BYTES;
	}
	chain_walk(&walk, TO_EXAMINE, packet, params, flow);
	if (!setup.qdisc && walk.all.full_at) {
		packet->verdict.limited_by = walk.all.full_at;
		return 0;
	}
	packet->verdict.dropped = 0;
	if (setup.qdisc && admit_skips(walk.found_anywhere, backlog->streak))
		packet->verdict.skipped = 1;

	int is_signal =
		setup.qdisc &&
		admit_judge(packet->verdict.skipped ? &walk.unskipped : &walk.all, packet, flow);

	/* What arrives has crossed the line, so a signal's drop is charged. A flood's is not, or
	 * nothing would pass. Only a departure time can make other packets wait for it. */
	if (!packet->verdict.dropped || (is_signal && setup.at_ingress && setup.stamps))
		chain_walk(&walk, TO_CHARGE, packet, params, flow);
	if (!flow->seen_ns && setup.qdisc)
		admit_newcomer(packet, flow, 0);
	if (packet->verdict.dropped)
		return 0;
	if (setup.qdisc == QDISC_FQ || setup.at_ingress || admit_has_branches(params))
		packet->verdict.held_ns = setup.stamps ? packet->verdict.wait_ns : 0;
	if (setup.stamps)
		depart_by_fq(packet, flow);
	if (setup.qdisc == QDISC_HTB)
		depart_by_htb(packet, params, backlog);
	return 0;
}
