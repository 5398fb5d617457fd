/* Makes a shared bucket fair. Its clock says how long its queue is, and each packet gets the place
 * in that queue which a fair scheduler would give it:
 *
 *   finish = max(its flow's last finish, served) + cost
 *   wait   = the queue's wait * (finish - served) / (max(tail, finish) - served)
 *
 * Under share-by the rule runs twice: for the address in the bucket's queue, and then for the flow
 * in the address's. Nothing here is locked: a race costs a little fairness, and the clock alone
 * holds the rate. */
#pragma once

#include "packet.h"
#include "proportion.h"

/* A packet's way into a queue. Each step narrows it to the part of the queue that is its own. */
struct turn {
	__u64 owed; /* the backlog, as time at the bucket's rate */
	__u64 wait;
	__u64 cost;
	__u64 stretch; /* of the bucket's clock */
};

/* What a packet finds in a queue. */
enum finding {
	HAS_RIVAL = 1, /* another flow's packet is the last in the queue */
	IS_ALONE = 2,  /* no other flow has come to the queue lately */
	IS_LIGHT = 4,  /* the flow stays within its equal part */
	IS_LONG = 8,   /* its backlog is worth a mark */
	IS_TOO_LONG = 16,
	IS_FULL = 32,      /* the queue has no room for anyone */
	HAS_DEBT = 64,     /* the bucket has no credit */
	HAS_QUEUE = 128,   /* the packet is sparse, and has a queue to skip here */
	MUST_QUEUE = 256,  /* and may not */
	IS_RESERVED = 512, /* the last eighth of the room is kept for subscribers' minimums */
};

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

/* Judges the flow's wait and backlog. TCP stalls after a drop with little behind it, so a few
 * packets may always wait. Among rivals that allowance shrinks as the queue fills. */
static __always_inline int queue_judge(const struct bucket *bucket, const struct turn *turn,
				       __u64 queue_wait, int is_alone)
{
	__u64 longest = is_alone ? bucket->lone_wait : bucket->fair_wait;
	__u64 few = MAX(MAX(2 * turn->cost, turn->stretch), bucket->few_packets);

	if (turn->wait <= longest / 2)
		return 0;
	if (!is_alone)
		few = proportion(few, bucket->queue - MIN(queue_wait, bucket->queue),
				 bucket->queue);
	if (turn->wait > longest && turn->owed > few)
		return IS_LONG | IS_TOO_LONG;
	return turn->owed > few / 2 ? IS_LONG : 0;
}

/* Turns the queue's wait into the packet's, and returns the findings. A flow's own bucket has no
 * queue, and there is an address only under share-by. */
__noinline int queue_place(const struct bucket *bucket, struct queue *queue,
			   struct address *address, const __u64 *finish, struct turn *turn)
{
	if (!bucket || !turn || !bucket->fair_wait)
		return 0;
	if (!queue || !finish)
		return IS_ALONE | queue_judge(bucket, turn, 0, 1);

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
	/* However many flows an address has, it leaves the others a quarter of the queue. */
	if (inner != queue && !(found & IS_ALONE) && outer_wait > bucket->queue / 4 * 3)
		found |= IS_TOO_LONG;
	/* Its sparse packets may take a little more, but a crowd of thin flows may not. */
	if (inner != queue && !(found & IS_ALONE) && outer_wait > bucket->queue / 16 * 13)
		found &= ~IS_LIGHT;
	if (setup.subscriber_side && inner != queue &&
	    queue_wait > MAX(bucket->queue, turn->stretch) / 8 * 7)
		found |= IS_RESERVED;
	found |= queue_judge(bucket, turn, queue_wait, found & IS_ALONE);
	/* An HTB leaf is first in, first out. There the rule only decides what is dropped. */
	if (setup.waiter == WAITER_HTB)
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

/* Books the place that queue_place found. What a subscriber sends within its minimum adds to the
 * backlog, and is not held against its equal part. */
__noinline int queue_join(struct queue *queue, struct address *address, __u64 *finish, __u64 cost,
			  int is_within_minimum)
{
	if (!queue || !finish)
		return 0;
	if (setup.has_share_by && address) {
		if (setup.subscriber_side && is_within_minimum)
			queue->owed += cost;
		else
			queue_append(queue, &address->finish, cost);
		queue = &address->queue;
	}
	queue_append(queue, finish, cost);
	return 0;
}
