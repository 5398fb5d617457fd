/* Self-clocked fair queueing (SCFQ), which makes a shared bucket fair. Its clock says how long its
 * queue is, and each packet gets the place in that queue which a fair scheduler would give it:
 *
 *   finish = max(its flow's last finish, served) + cost
 *   wait   = the queue's wait * (finish - served) / (max(tail, finish) - served)
 *
 * Under share-by the rule runs twice: for the address in the bucket's queue, and then for the flow
 * in the address's. Nothing here is locked: a race costs a little fairness, and the clock alone
 * holds the rate. */
#pragma once

#include "judge.h"

/* A rate is low if a few packets take longer than this: below about 10 Mbit/s. */
#define LOW_RATE_TICKS ((5 * NS_PER_MS) << TICK_BITS)

/* How much service is still to come before a mark is reached. A mark outside the queue is past. */
static __always_inline __u64 queue_ahead(const struct queue *queue, __u64 mark)
{
	__u64 served = READ_ONCE(queue->served);

	return mark - served <= READ_ONCE(queue->tail) - served ? mark - served : 0;
}

/* Applies the rule to a flow or an address with this last finish. First `served` moves towards
 * `tail`, by the part of the backlog that has left since the last packet came. */
static __always_inline int queue_take_turn(struct queue *queue, __u64 finish, struct turn *turn)
{
	__u64 tail = READ_ONCE(queue->tail), owed = READ_ONCE(queue->owed);
	__u64 left = MAX((__s64)(tail - READ_ONCE(queue->served)), 0);

	if (turn->owed < owed)
		left = turn->owed ? proportion(left, turn->owed, owed) : 0;
	queue->served = tail - left;
	queue->owed = turn->owed;
	turn->owed = queue_ahead(queue, finish);
	if (turn->owed + turn->cost < left)
		turn->wait = proportion(turn->wait, turn->owed + turn->cost, left);
	return turn->owed < left ? HAS_RIVAL : 0;
}

/* An earlier place is another packet's too. At a low rate, packets that leave together would hold
 * up a ping in the modem. So there a flow within a few packets of the longest backlog goes last. */
__noinline int queue_goes_last(const struct bucket *bucket, const struct queue *queue, __u64 owed)
{
	return bucket && queue && bucket->few_packets > LOW_RATE_TICKS && owed &&
	       queue_ahead(queue, queue->tail) <= owed + bucket->few_packets;
}

/* Turns the queue's wait into the packet's, and returns the findings. A flow's own bucket has no
 * queue, and there is an address only under share-by. */
__noinline int queue_place(const struct bucket *bucket, struct queue *queue,
			   struct address *address, const __u64 *finish, struct turn *turn)
{
	if (!bucket || !turn || !bucket->fair_wait)
		return 0;
	if (!queue || !finish)
		return IS_ALONE | judge_flow(bucket, turn, 0, 1);

	__u64 queue_wait = turn->wait;
	struct queue *inner = queue;
	int found = 0;

	if (setup.has_share_by && address) {
		found = queue_take_turn(queue, address->finish, turn);
		inner = &address->queue;
	}

	__u64 outer_wait = turn->wait;

	found |= queue_take_turn(inner, *finish, turn);
	if (!found && !queue_ahead(queue, queue->crowded_until))
		found = IS_ALONE;
	if (!turn->owed || (found != IS_ALONE && turn->owed <= bucket->few_packets))
		found |= IS_LIGHT;
	if (inner != queue)
		found = judge_address(bucket, turn, queue_wait, outer_wait, found);
	/* An HTB leaf is first in, first out. There the rule only decides what is dropped. */
	if (setup.qdisc != QDISC_HTB && !queue_goes_last(bucket, inner, turn->owed))
		outer_wait = turn->wait;
	found |= judge_flow(bucket, turn, queue_wait, found & IS_ALONE);
	turn->wait = outer_wait;
	return found;
}

static __always_inline void queue_append(struct queue *queue, __u64 *finish, __u64 cost)
{
	*finish = queue->served + queue_ahead(queue, *finish) + cost;
	if ((__s64)(*finish - queue->tail) > 0)
		queue->tail = *finish;
	queue->owed += cost;
}

/* Books the place that queue_place found, and what counts against a ration. */
__noinline int queue_join(struct queue *queue, struct address *address, __u64 *finish, __u64 cost,
			  int is_within_minimum)
{
	if (!queue || !finish)
		return 0;
	if (setup.has_share_by && address) {
		if (!is_within_minimum && setup.subscriber_side)
			address->ration_mark += cost;
		queue_append(queue, &address->finish, cost);
		queue = &address->queue;
	}
	queue_append(queue, finish, cost);
	return 0;
}
