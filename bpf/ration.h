/* Minimums under HTB, whose lanes get equal turns whatever a subscriber is due. A hungry subscriber
 * with a minimum gets more only if the others send less, so they are put on a ration. Each one's
 * mark counts what it has sent beyond its minimum, and may lead the queue's level only so far. The
 * level outruns any sender, but stands still while such a subscriber has packets waiting and lags
 * behind. Nothing here is locked: a race costs a little fairness. */
#pragma once

#include "gate.h"

/* Adds to the findings at a gate that the packet has been examined at. */
__noinline int ration_examine(struct outcome *outcome, const struct packet *packet,
			      const struct terms *terms, struct flow *flow)
{
	struct gate gate;

	if (!outcome || !packet || !terms || !flow ||
	    !gate_find(&gate, outcome->index, packet, terms, flow) || !gate.address ||
	    !gate.ration || !gate.bucket->fair_wait)
		return 0;

	struct ration *ration = gate.ration;
	__u64 now = packet->now_ns << TICK_BITS, debt = clock_wait(gate.clock, 0, now);
	__u64 patience = gate.bucket->fair_wait, most = gate.bucket->queue / 2;
	__u64 elapsed = MAX(-clock_debt(READ_ONCE(ration->moved_at), now), 0);

	/* With little waiting, the link would soon be idle. */
	if (debt < patience / 4 || clock_debt(READ_ONCE(ration->held_until), now) < 0)
		ration->level += 2 * MIN(elapsed, most);
	ration->moved_at = now;

	__u64 level = READ_ONCE(ration->level), lead = READ_ONCE(gate.address->ration_mark) - level;

	if (lead > IMPOSSIBLE_DEBT) {
		gate.address->ration_mark = level;
		lead = 0;
	}
	if (packet->has_minimum && lead < most / 2 && outcome->wait > patience / 4 &&
	    queue_ahead(gate.queue, gate.address->finish))
		ration->held_until = now + patience;
	if (lead > most && !packet->is_within_minimum)
		outcome->found |= IS_FULL;
	/* Its sparse packets may take a little more. */
	if (lead > most + most / 8 && !packet->is_within_minimum)
		outcome->found |= MUST_QUEUE;
	return 0;
}
