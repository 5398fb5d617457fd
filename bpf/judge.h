/* Active queue management by thresholds on each flow's wait. Decides from a packet's place in a
 * queue whether it is marked or dropped. */
#pragma once

#include "packet.h"
#include "proportion.h"

/* A TCP socket on this host keeps only a few milliseconds in a qdisc, so it never waits long enough
 * to be dropped, and in an HTB leaf the fastest socket stays so. If its peer is this near, it needs
 * no more backlog than this among rivals. */
#define NEAR_US 1000
#define NEAR_BACKLOG_BYTES (256 << 10)

/* A packet's way into a queue. Each step narrows it to the part of the queue that is its own. */
struct turn {
	__u64 owed; /* the backlog, as time at the bucket's rate */
	__u64 wait;
	__u64 cost;
	__u64 gso_room; /* of the bucket's clock */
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

/* Judges the flow's wait and backlog. TCP stalls after a drop with little behind it, so a few
 * packets may always wait. Among rivals that allowance shrinks as the queue fills. */
static __always_inline int judge_flow(const struct bucket *bucket, const struct turn *turn,
				      __u64 queue_wait, int is_alone)
{
	__u64 longest = is_alone ? bucket->lone_wait : bucket->fair_wait;
	__u64 few = MAX(MAX(2 * turn->cost, turn->gso_room), bucket->few_packets);

	if (turn->wait <= longest / 2)
		return 0;
	if (!is_alone)
		few = proportion(few, bucket->queue - MIN(queue_wait, bucket->queue),
				 bucket->queue);
	if (turn->wait > longest && turn->owed > few)
		return IS_LONG | IS_TOO_LONG;
	return turn->owed > few / 2 ? IS_LONG : 0;
}

/* In sixteenths of the queue: what one address may fill, the same with its sparse packets, and
 * what is not kept for subscribers' minimums. */
enum {
	ADDRESS_PART = 12,
	ADDRESS_SPARSE_PART = 13,
	UNRESERVED_PART = 14
};

static __always_inline __u64 sixteenths(__u64 whole, __u64 count)
{
	return whole / 16 * count;
}

/* Amends the findings under share-by. However many flows an address has, it leaves the others a
 * quarter of the queue. Its sparse packets may take a little more, but a crowd of thin flows may
 * not. */
static __always_inline int judge_address(const struct bucket *bucket, const struct turn *turn,
					 __u64 queue_wait, __u64 address_wait, int found)
{
	if (!(found & IS_ALONE) && address_wait > sixteenths(bucket->queue, ADDRESS_PART))
		found |= IS_TOO_LONG;
	if (!(found & IS_ALONE) && address_wait > sixteenths(bucket->queue, ADDRESS_SPARSE_PART))
		found &= ~IS_LIGHT;
	if (setup.subscriber_side &&
	    queue_wait > sixteenths(MAX(bucket->queue, turn->gso_room), UNRESERVED_PART))
		found |= IS_RESERVED;
	return found;
}

/* Only offloaded packets can build such a backlog before their wait gets them dropped. */
__noinline int judge_note_near(struct __sk_buff *skb, struct packet *packet)
{
	struct bpf_sock *socket = skb->sk;
	struct bpf_tcp_sock *tcp;

	if (packet && packet->segments > 1 && socket && (tcp = bpf_tcp_sock(socket)))
		packet->is_near = tcp->rtt_min < NEAR_US;
	return 0;
}

__noinline int judge_near(const struct bucket *bucket, const struct turn *turn, int found)
{
	if (!bucket || !turn || !bucket->fair_wait || found & IS_ALONE)
		return 0;
	return turn->owed > bucket_cost(bucket->unit, NEAR_BACKLOG_BYTES) ? IS_TOO_LONG : 0;
}
