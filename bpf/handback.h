/* Tells a drop that loses a packet from one that only hands it back. A TCP socket on this host
 * learns at once that new data was refused, keeps it, and sends it later as if for the first time.
 *
 * That takes every device between the socket and this hook to pass the news on. A VLAN does, but a
 * bridge does not, and nothing in the packet says which it came through. So the socket's next
 * packet shows whether it kept the data, and the next drop is judged by that. Go judges the first,
 * by whether the interface is a bridge's port. */
#pragma once

#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "count.h"

#define TCP_SEQUENCE_AT 4

/* Whether the packet carries the very data that its socket is to send next. One that has been in a
 * tunnel or a queue does not, nor does a retransmission. */
static __always_inline int handback_is_new_data(struct __sk_buff *skb, const struct packet *packet,
						__u32 next_sequence)
{
	__u32 at =
		packet->key.family == FAMILY_IPV6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
	__be32 sequence;

	return packet->key.proto == IPPROTO_TCP && packet->bytes > packet->headers &&
	       !bpf_skb_load_bytes_relative(skb, at + TCP_SEQUENCE_AT, &sequence, sizeof(sequence),
					    BPF_HDR_START_NET) &&
	       bpf_ntohl(sequence) == next_sequence;
}

/* Where HTB divides a rate, a leaf can be empty while it is estimated to have a backlog. */
static __always_inline int handback_may_stall(void)
{
	return setup.qdisc == QDISC_HTB && setup.hands_back && (setup.shares || setup.has_share_by);
}

/* Whether the packet is of a local socket with nothing in flight. No ACK would have that try again,
 * so a signal would stall it for 200 ms. */
static __always_inline int handback_would_stall(struct __sk_buff *skb)
{
	struct bpf_sock *socket = skb->sk;
	struct bpf_tcp_sock *tcp = socket ? bpf_tcp_sock(socket) : NULL;

	return tcp && tcp->snd_una == tcp->snd_nxt;
}

/* Returns whether the packet is dropped and handed back. */
__noinline int handback_judge(struct __sk_buff *skb, const struct packet *packet, struct flow *flow,
			      __u64 *drops_are_hidden)
{
	struct bpf_sock *socket = skb->sk;
	struct bpf_tcp_sock *tcp;

	/* A packet that has crossed a veth still has its socket, which takes it for sent. */
	if (!packet || !flow || !drops_are_hidden || skb->ingress_ifindex || !socket ||
	    !(tcp = bpf_tcp_sock(socket)))
		return 0;

	__u32 next_sequence = tcp->snd_nxt;

	if (flow->was_refused)
		*drops_are_hidden = next_sequence != flow->refused_sequence;
	flow->was_refused = 0;
	if (!packet->verdict.dropped || !handback_is_new_data(skb, packet, next_sequence))
		return 0;
	flow->was_refused = 1;
	flow->refused_sequence = next_sequence;
	flow->lease.until = flow->lease.odometer; /* so the next packet comes here too */
	return !*drops_are_hidden;
}

/* Call it once the packet is counted as dropped, so that a reader never finds more handed back. */
static __always_inline void handback_count(struct __sk_buff *skb, struct packet *packet,
					   struct flow *flow, __u32 slot)
{
	struct shared_bucket *rule;
	struct common *state;

	if (!(packet->verdict.dropped | flow->was_refused) || !(state = map_at(&common, 0)) ||
	    !handback_judge(skb, packet, flow, &state->drops_are_hidden))
		return;
	packet->verdict.handed_back = 1;
	count_packet(&flow->handed_back, packet, 1);
	count_packet(&state->target.handed_back, packet, 1);
	if (setup.has_rules && slot && (rule = map_at(&rule_pools, slot)))
		count_packet(&rule->handed_back, packet, 1);
}
