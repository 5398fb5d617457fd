/* Hands an admitted packet to its qdisc: to fq with an earliest departure time (EDT), to HTB with a
 * class, and to HTB with fq in its leaves with both. */
#pragma once

#include <linux/in.h>
#include <linux/in6.h>

#include "note.h"
#include "sparse.h"

/* A stamp further ahead than this is on another clock. */
#define MAX_STAMP_AHEAD_NS (2 * 3600 * 1000 * NS_PER_MS)

/* HTB keeps its own time, so a packet may leave this much after twice its estimated wait. TCP on
 * this host keeps a queue in HTB even when the clock has lost count of it, and gets more. */
#define HTB_DOUBT_NS (50 * NS_PER_MS)
#define HTB_TCP_DOUBT_NS (300 * NS_PER_MS)

/* Under other rates a flow does not wait for the departures that the old ones gave it. */
static __always_inline void depart_adopt(struct flow *flow, const struct params *params)
{
	if (!setup.stamps || flow->backlog.rates == params->rates)
		return;
	if (flow->backlog.rates)
		flow->backlog.departs_ns = flow->stamped_ns = 0;
	flow->backlog.rates = params->rates;
}

/* fq sorts a flow by its stamps, so none may be earlier than the last. */
static __always_inline void depart_by_fq(struct packet *packet, struct flow *flow)
{
	struct verdict *verdict = &packet->verdict;
	__u64 *last_ns = setup.qdisc == QDISC_FQ ? &flow->backlog.departs_ns : &flow->stamped_ns;
	__u64 departs_ns = MAX(packet->now_ns + verdict->held_ns, READ_ONCE(*last_ns));

	verdict->held_ns = departs_ns - packet->now_ns;
	verdict->wait_ns = MAX(verdict->wait_ns, verdict->held_ns);
	if (verdict->held_ns || verdict->skipped)
		*last_ns = departs_ns;
}

/* Drops alone cannot make room for an address whose senders are held back by their sockets. So
 * under share-by addresses are dealt out to leaves, in turn. The innermost gate picks the lane. */
__noinline int depart_pick_lane(struct packet *packet, struct queue *queue, struct address *address)
{
	if (!packet || !queue || !address || packet->verdict.lane)
		return 0;
	if (!address->lane)
		address->lane = 1 + queue->next_lane++ % LANES;
	packet->verdict.lane = address->lane;
	return 0;
}

/* Chooses the packet's leaf, and notes until when it may be there. */
__noinline int depart_by_htb(struct packet *packet, const struct params *params,
			     struct backlog *backlog)
{
	if (!packet || !params || !backlog)
		return 0;

	if (setup.rule_levels > 1 && packet->classes_from)
		params = params_at(packet->classes_from) ?: params;

	struct verdict *verdict = &packet->verdict;
	__u64 now_ns = packet->now_ns, doubt_ns = 2 * verdict->wait_ns;
	__u8 proto = packet->key.proto;
	struct common *state;

	backlog->departs_ns = now_ns + verdict->wait_ns;
	/* The leaf for sparse packets does not read stamps. */
	if (params->sparse_class && verdict->skipped && !verdict->held_ns) {
		verdict->class = params->sparse_class;
		return 0;
	}
	verdict->class = params->bulk_class + (params->has_lanes ? verdict->lane % LANES : 0);
	/* An ACK or a ping may be overtaken. If later ones had to follow it into the bulk leaf,
	 * they would never pause for long enough to get out again. */
	if (sparse_is_ack(packet) || proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6)
		return 0;
	/* Where a few flows have long backlogs, fq's round is longer than a place suggests. */
	if (setup.stamps && (state = map_at(&common, 0)))
		doubt_ns += ticks_to_ns(clock_wait(&state->target.clock, 0, now_ns << TICK_BITS));
	doubt_ns += proto == IPPROTO_TCP ? HTB_TCP_DOUBT_NS
		    : verdict->wait_ns   ? HTB_DOUBT_NS
					 : SPARSE_GAP_NS;
	backlog->quiet_ns = MAX(backlog->quiet_ns, now_ns + doubt_ns);
	return 0;
}

/* TCP paces itself with the same stamp that fq reads, so the later one stays. The helper tells the
 * kernel that it is a time to leave, and not one of arrival, but takes only IP packets. */
static __always_inline void depart(struct __sk_buff *skb, const struct packet *packet)
{
	const struct verdict *verdict = &packet->verdict;
	__u64 departs_ns = packet->now_ns + verdict->held_ns;

	if (setup.qdisc == QDISC_HTB)
		note_class(skb, verdict->class);
	if (setup.stamps && verdict->held_ns && skb->tstamp - departs_ns > MAX_STAMP_AHEAD_NS &&
	    bpf_skb_set_tstamp(skb, departs_ns, BPF_SKB_TSTAMP_DELIVERY_MONO))
		skb->tstamp = departs_ns;
	if (setup.qdisc && setup.at_ingress)
		note_wait(skb, packet->now_ns, verdict->wait_ns);
	if (setup.qdisc && verdict->marked)
		bpf_skb_ecn_set_ce(skb);
}
