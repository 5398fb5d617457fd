/* Subscribers' minimums, by fair dropping against a virtual clock. A queue gives its subscribers
 * equal turns, so one with a minimum gets more only if the others send less, and they are put on a
 * ration. Each one's mark counts what it has sent beyond its minimum, and may lead the queue's
 * level only so far. While subscribers with a minimum have packets waiting, the level follows the
 * mark of the one that lags the most, which sets the pace. Otherwise it outruns any sender. Nothing
 * here is locked: a race costs a little fairness. */
#pragma once

#include "gate.h"

/* A mark may lead by what the level has risen in about this long, which outlasts a pause of TCP. */
#define RATION_MEMORY ((500 * NS_PER_MS) << TICK_BITS)

/* How fast the level rises by itself, in multiples of the bucket's rate. */
enum ration_speed {
	SPEED_STILL,
	SPEED_OF_RATE,
	SPEED_OUTRUNS
};

/* Raises the level by the pacer's lead, or by the time that has passed times a speed. */
__noinline int ration_raise(struct ration *ration, __u64 rise, enum ration_speed speed, __u64 most,
			    __u64 now)
{
	if (!ration)
		return 0;

	__u64 elapsed = MIN(MAX(-clock_debt(READ_ONCE(ration->raised_at), now), 0), RATION_MEMORY);

	rise = MAX(rise, speed * elapsed);
	ration->level += rise;
	ration->raised_at = now;
	rise += proportion(READ_ONCE(ration->risen), RATION_MEMORY, RATION_MEMORY + elapsed);
	ration->risen = MIN(rise, most);
	return 0;
}

/* Adds to the findings at a gate that the packet has been examined at. A packet within its minimum
 * is not judged by its backlog. */
__noinline int ration_examine(struct outcome *outcome, const struct packet *packet,
			      const struct params *params, struct flow *flow)
{
	struct gate gate;

	if (!outcome || !packet || !params || !flow)
		return 0;
	if (packet->is_within_minimum)
		outcome->found &= ~(IS_LONG | IS_TOO_LONG | IS_OVER_PART);
	else if (outcome->found & IS_RESERVED)
		outcome->found |= IS_FULL;
	if (!gate_find(&gate, outcome, packet, params, flow) || !gate.address || !gate.ration ||
	    !gate.bucket->fair_wait)
		return 0;

	const struct bucket *bucket = gate.bucket;
	struct ration *ration = gate.ration;
	__u64 now = packet->now_ns << TICK_BITS, short_wait = bucket->fair_wait / 4;
	__u64 lead = READ_ONCE(gate.address->ration_mark) - READ_ONCE(ration->level);
	int is_paced = clock_debt(READ_ONCE(ration->paced_until), now) > 0;

	if (lead > IMPOSSIBLE_DEBT) {
		gate.address->ration_mark = ration->level;
		lead = 0;
	}
	if (packet->may_pace && outcome->wait > short_wait &&
	    queue_ahead(gate.queue, gate.address->finish) &&
	    (!is_paced || !lead || ration->pacer == packet->subscriber)) {
		ration->pacer = packet->subscriber;
		ration->paced_until = now + bucket->queue;
	}
	/* With nothing waiting, a level that stood still would leave the link idle. */
	ration_raise(ration, ration->pacer == packet->subscriber && packet->may_pace ? lead : 0,
		     !is_paced                   ? SPEED_OUTRUNS
		     : outcome->found & HAS_DEBT ? SPEED_STILL
						 : SPEED_OF_RATE,
		     bucket->queue / 2, now);
	if (packet->is_within_minimum || !is_paced || ration->pacer == packet->subscriber)
		return 0;

	__u64 most = MAX(MAX(READ_ONCE(ration->risen), gate.clock->gso_room), bucket->few_packets);

	if (lead > most)
		outcome->found |= IS_FULL;
	/* Its sparse packets may take a little more. */
	if (lead > 2 * most)
		outcome->found |= MUST_QUEUE;
	return 0;
}
