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

#include "packet.h"
#include "proportion.h"

/* Dynamic thresholds (Choudhury and Hahne): among rivals, a flow or an address may hold so many
 * times the room that is still free. So the longest backlogs lose first, and some room stays. */
#define FLOW_THRESHOLD 2
#define ADDRESS_THRESHOLD 4
/* This fraction of the room is kept for subscribers' minimums. */
#define RESERVED_DIVISOR 8

/* A packet's way into a queue. Each step narrows it to the part of the queue that is its own. */
struct turn {
	__u64 owed; /* the backlog, as time at the bucket's rate */
	__u64 wait;
	__u64 cost;
	__u64 room; /* the longest wait that the queue has room for */
};

/* What a packet finds in a queue. */
enum finding {
	HAS_RIVAL = 1,      /* another flow's packet is the last in the queue */
	IS_ALONE = 2,       /* no other flow has come to the queue lately */
	IS_LIGHT = 4,       /* the flow stays within its equal part */
	IS_LONG = 8,        /* its backlog is above CoDel's target */
	IS_TOO_LONG = 16,   /* and above the most for a flood */
	IS_OVER_PART = 32,  /* it or its address is over its dynamic threshold */
	IS_FULL = 64,       /* the queue has no room for anyone */
	HAS_DEBT = 128,     /* the bucket has no credit */
	HAS_QUEUE = 256,    /* the packet is sparse, and has a queue to skip here */
	MUST_QUEUE = 512,   /* and may not */
	IS_RESERVED = 1024, /* only the room for subscribers' minimums is left */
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

/* The backlog up to which a flow gets no signal, as TCP stalls after a drop with nothing in flight.
 * That is half a frame. Under share-by it is a whole one, or an address with one flow would miss
 * turns. A download has two, as a crowd that is held tighter arrives in surges. */
static __always_inline __u64 queue_spared(const struct bucket *bucket)
{
	return bucket->few_packets >> (setup.at_ingress ? 1 : setup.has_share_by ? 2 : 3);
}

/* Measures a flow's wait for CoDel. A few packets are no flood. A flow that is alone gets all of
 * lone_wait, and two offloaded packets, as one may leave in one piece and leave the link idle. */
static __always_inline int queue_measure(const struct bucket *bucket, const struct turn *turn,
					 int is_alone)
{
	__u64 most = is_alone ? MAX(bucket->lone_wait, bucket->fair_wait) : bucket->fair_wait;
	__u64 few = MAX(2 * turn->cost, bucket->few_packets);
	__u64 least = queue_spared(bucket);

	if (is_alone && turn->cost > bucket->few_packets)
		least = few;
	if (turn->wait <= most - bucket->fair_wait + bucket->fair_wait / TARGET_DIVISOR ||
	    turn->owed <= least)
		return 0;
	return turn->wait > most && turn->owed > few ? IS_LONG | IS_TOO_LONG : IS_LONG;
}

/* Turns the queue's wait into the packet's, and returns the findings. A flow's own bucket has no
 * queue, and there is an address only under share-by. If is_fifo, the place does not change the
 * wait. */
static __always_inline int queue_place(const struct bucket *bucket, struct queue *queue,
				       struct address *address, const __u64 *finish,
				       struct turn *turn, int is_fifo)
{
	if (!bucket->fair_wait)
		return 0;
	if (!queue || !finish)
		return IS_ALONE | queue_measure(bucket, turn, 1);

	__u64 free = turn->room - MIN(turn->wait, turn->room), address_holds = 0;
	struct queue *inner = queue;
	int found = 0;

	if (setup.subscriber_side && free < turn->room / RESERVED_DIVISOR)
		found = IS_RESERVED;
	if ((setup.has_share_by || setup.has_group) && address) {
		found |= queue_take_turn(queue, address->finish, turn);
		/* Under fq alone the longest backlog fills the room by its wait, which is several
		 * times what it owes. It must lose before a site turns everyone away. */
		address_holds =
			setup.has_site_tree && setup.qdisc == QDISC_FQ ? turn->wait : turn->owed;
		inner = &address->queue;
	}

	__u64 fifo_wait = turn->wait;

	found |= queue_take_turn(inner, *finish, turn);
	if (!(found & HAS_RIVAL) && !queue_ahead(queue, queue->crowded_until))
		found |= IS_ALONE;
	else if (turn->owed > FLOW_THRESHOLD * free || address_holds > ADDRESS_THRESHOLD * free)
		found |= IS_OVER_PART;
	if (!turn->owed || (!(found & IS_ALONE) && turn->owed <= bucket->few_packets))
		found |= IS_LIGHT;
	found |= queue_measure(bucket, turn, found & IS_ALONE);
	if (is_fifo)
		turn->wait = fifo_wait;
	return found;
}

static __always_inline void queue_append(struct queue *queue, __u64 *finish, __u64 cost)
{
	*finish = queue->served + queue_ahead(queue, *finish) + cost;
	if ((__s64)(*finish - queue->tail) > 0)
		queue->tail = *finish;
}

/* Books the place that queue_place found, and what counts against a ration. In a crowd an equal
 * part is less than a call needs, so what a call sends past the queue does not use up its turn. */
__noinline int queue_join(struct queue *queue, struct address *address, __u64 *finish, __u64 cost,
			  const struct packet *packet)
{
	if (!queue || !finish || !packet)
		return 0;
	queue->owed += cost;
	if ((setup.has_share_by || setup.has_group) && address) {
		if (!packet->is_within_minimum && setup.subscriber_side)
			address->ration_mark += cost;
		queue_append(queue, &address->finish, cost);
		queue = &address->queue;
		queue->owed += cost;
	}
	if (!packet->is_call || !packet->verdict.skipped)
		queue_append(queue, finish, cost);
	return 0;
}
