/* Hands an admitted packet to its qdisc: to fq with an earliest departure time (EDT), or to HTB
 * with a class. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>

#include "note.h"
#include "sparse.h"

/* A stamp further ahead than this is on another clock. */
#define MAX_STAMP_AHEAD_NS (2 * 3600 * 1000 * NS_PER_MS)

/* HTB keeps its own time, so a packet may leave this much after twice its estimated wait. TCP on
 * this host keeps a queue in HTB even when the clock has lost count of it, and gets more. */
#define HTB_DOUBT_MS 50
#define HTB_TCP_DOUBT_MS 300
#define LANE_KEPT_NS (1000 * NS_PER_MS)

/* Under other rates a flow does not wait for the departures that the old ones gave it. */
static __always_inline void depart_adopt(struct backlog *backlog, const struct params *params)
{
	if (setup.qdisc != QDISC_FQ || backlog->rates == params->rates)
		return;
	if (backlog->rates)
		backlog->departs_ns = 0;
	backlog->rates = params->rates;
}

/* A packet never leaves before its flow's last one. */
static __always_inline void depart_by_fq(struct packet *packet, struct backlog *backlog)
{
	struct verdict *verdict = &packet->verdict;
	__u64 departs_ns = MAX(packet->now_ns + verdict->wait_ns, READ_ONCE(backlog->departs_ns));

	verdict->wait_ns = departs_ns - packet->now_ns;
	if (verdict->wait_ns || verdict->skipped)
		backlog->departs_ns = departs_ns;
}

/* Drops alone cannot make room for an address whose senders are held back by their sockets. So
 * under share-by addresses are dealt out to leaves, and keep theirs while they may have packets
 * there. The innermost gate picks the lane, and leaves it in the verdict. */
__noinline int depart_pick_lane(struct packet *packet, struct queue *queue, struct address *address)
{
	if (!packet || !queue || !address || packet->verdict.has_lane)
		return 0;
	if (packet->now_ns > address->lane_kept_ns)
		address->lane = queue->next_lane++;
	address->lane_kept_ns = packet->now_ns + 2 * packet->verdict.wait_ns + LANE_KEPT_NS;
	packet->verdict.has_lane = 1;
	packet->verdict.lane = address->lane % LANES;
	return 0;
}

/* Whether the packet is TCP with no data, or no more than fits in Ethernet's padding. */
static __always_inline int depart_is_ack(const struct packet *packet)
{
	return packet->key.proto == IPPROTO_TCP && packet->bytes <= MAX(packet->headers, ETH_ZLEN);
}

/* Chooses the packet's leaf, and notes until when it may be there. */
__noinline int depart_by_htb(struct packet *packet, const struct params *params,
			     struct backlog *backlog)
{
	if (!packet || !params || !backlog)
		return 0;

	struct verdict *verdict = &packet->verdict;
	__u64 now_ns = packet->now_ns, doubt_ns = 2 * verdict->wait_ns;

	if (params->sparse_priority && verdict->skipped) {
		verdict->priority = params->sparse_priority;
		backlog->departs_ns = now_ns;
		return 0;
	}
	verdict->priority = params->bulk_priority +
			    (setup.has_share_by && params->has_lanes ? verdict->lane : 0);
	backlog->departs_ns = now_ns + verdict->wait_ns;
	/* An ACK may be overtaken. If later ones had to follow it into the bulk leaf, they would
	 * never pause for long enough to get out again. */
	if (depart_is_ack(packet))
		return 0;
	doubt_ns += packet->key.proto == IPPROTO_TCP ? HTB_TCP_DOUBT_MS * NS_PER_MS
		    : verdict->wait_ns               ? HTB_DOUBT_MS * NS_PER_MS
						     : SPARSE_GAP_NS;
	backlog->quiet_ns = MAX(backlog->quiet_ns, now_ns + doubt_ns);
	return 0;
}

/* The helper tells the kernel that this is a time to leave, which a receiver on this machine would
 * otherwise be given as the time of arrival. It takes only IP packets. */
static __always_inline void depart_stamp(struct __sk_buff *skb, __u64 departs_ns)
{
	if (bpf_skb_set_tstamp(skb, departs_ns, BPF_SKB_TSTAMP_DELIVERY_MONO))
		skb->tstamp = departs_ns;
}

/* TCP paces itself with the same stamp that fq reads, so the later one stays. */
static __always_inline void depart(struct __sk_buff *skb, const struct packet *packet)
{
	const struct verdict *verdict = &packet->verdict;
	__u64 departs_ns = packet->now_ns + verdict->wait_ns;

	if (setup.qdisc == QDISC_HTB)
		skb->priority = verdict->priority;
	if (setup.qdisc == QDISC_FQ && verdict->wait_ns &&
	    skb->tstamp - departs_ns > MAX_STAMP_AHEAD_NS)
		depart_stamp(skb, departs_ns);
	if (setup.qdisc && setup.at_ingress)
		note_wait(skb, packet->now_ns, verdict->wait_ns);
	if (setup.qdisc && verdict->marked)
		bpf_skb_ecn_set_ce(skb);
}
