/* Reads what timing needs of a TCP segment. A ping is read as one byte of data, and its answer as
 * the ACK of that byte. */
#pragma once

#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>

#include "link.h"
#include "types_latency.h"

#define IPV4_FRAGMENT 0x3fff
#define TCP_OPTION_NOP 1
#define TCP_OPTION_TIMESTAMPS 8
#define MOST_TCP_OPTIONS 6

enum ping_type {
	PING_REPLY = 0,
	PING_REQUEST = 8,
	PING_TIME_REQUEST = 13,
	PING_TIME_REPLY = 14,
	PING6_REQUEST = 128,
	PING6_REPLY = 129,
};

struct segment {
	struct connection_key key;
	__u32 sequence, ack;
	__u32 length; /* in sequence numbers, so a SYN has one */
	__u32 stamp, echo;
	__u32 headers; /* the bytes before its data */
	__u8 has_ack, is_syn;
	__u8 has_ethernet, is_leaving; /* the caller sets these two */
};

/* Without Ethernet, offsets count from the network header, whatever lies before it. */
static __always_inline long segment_load(struct __sk_buff *skb, const struct segment *segment,
					 __u32 at, void *to, __u32 length)
{
	if (segment->has_ethernet)
		return bpf_skb_load_bytes(skb, at, to, length);
	return bpf_skb_load_bytes_relative(skb, at, to, length, BPF_HDR_START_NET);
}

__noinline int segment_read_stamps(struct __sk_buff *skb, struct segment *segment, __u32 at)
{
	struct __attribute__((packed)) {
		__u8 kind, length;
		__be32 stamp, echo;
	} option;

	if (!segment)
		return 0;
	for (int i = 0; i < MOST_TCP_OPTIONS && at + sizeof(option) <= segment->headers; i++) {
		if (segment_load(skb, segment, at, &option, sizeof(option)))
			break;
		if (option.kind == TCP_OPTION_TIMESTAMPS) {
			segment->stamp = bpf_ntohl(option.stamp);
			segment->echo = bpf_ntohl(option.echo);
			break;
		}
		if (option.kind != TCP_OPTION_NOP)
			at += option.length;
		else
			at += option.length == TCP_OPTION_NOP ? 2 : 1;
	}
	return 0;
}

/* The IP packet ends at `end`. */
static __always_inline int segment_read_tcp(struct __sk_buff *skb, struct segment *segment,
					    __u32 at, __u32 end)
{
	struct tcphdr tcp;

	if (segment_load(skb, segment, at, &tcp, sizeof(tcp)) || tcp.rst)
		return 0;
	segment->headers = at + tcp.doff * 4;
	if (segment->headers > end)
		return 0;
	segment->key.near_port = segment->is_leaving ? tcp.source : tcp.dest;
	segment->key.far_port = segment->is_leaving ? tcp.dest : tcp.source;
	segment->sequence = bpf_ntohl(tcp.seq);
	segment->ack = bpf_ntohl(tcp.ack_seq);
	segment->length = end - segment->headers + tcp.syn + tcp.fin;
	segment->has_ack = tcp.ack;
	segment->is_syn = tcp.syn;
	segment_read_stamps(skb, segment, at + sizeof(tcp));
	return 1;
}

static __always_inline int segment_read_ping(struct __sk_buff *skb, struct segment *segment,
					     __u32 at)
{
	struct {
		__u8 type, code;
		__be16 checksum, id, sequence;
	} ping;
	const __u32 transmit_time_at = sizeof(ping) + 2 * sizeof(__be32);
	__be32 time = 0;

	if (segment_load(skb, segment, at, &ping, sizeof(ping)))
		return 0;
	segment->key.is_ping = 1;
	segment->key.near_port = segment->key.far_port = ping.id;
	segment->sequence = bpf_ntohs(ping.sequence);
	if (segment->is_leaving) {
		segment->length = 1;
		return ping.type == PING_REQUEST || ping.type == PING_TIME_REQUEST ||
		       ping.type == PING6_REQUEST;
	}
	if (ping.type == PING_TIME_REPLY)
		segment_load(skb, segment, at + transmit_time_at, &time, sizeof(time));
	segment->stamp = bpf_ntohl(time);
	segment->ack = segment->sequence + 1;
	segment->has_ack = 1;
	return ping.type == PING_REPLY || ping.type == PING_TIME_REPLY || ping.type == PING6_REPLY;
}

/* Returns whether the packet is one that can be timed. Fragments and IPv6 packets with extension
 * headers are not. */
__noinline int segment_read(struct __sk_buff *skb, struct segment *segment)
{
	struct layer layer = {.type = bpf_ntohs(skb->protocol)};
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
		__u64 words[5];
	} ip;
	__u64 source[2] = {}, destination[2] = {};
	__u32 at, length;
	__u8 proto;

	if (!segment)
		return 0;
	if (segment->has_ethernet) {
		layer = link_of_ethernet(skb, 0);
		link_find_network(skb, &layer);
	}
	if (layer.type == ETH_P_IP) {
		if (segment_load(skb, segment, layer.at, &ip, sizeof(ip.v4)) ||
		    ip.v4.frag_off & bpf_htons(IPV4_FRAGMENT))
			return 0;
		source[0] = ip.v4.saddr;
		destination[0] = ip.v4.daddr;
		proto = ip.v4.protocol;
		at = layer.at + ip.v4.ihl * 4;
		length = bpf_ntohs(ip.v4.tot_len);
	} else if (layer.type == ETH_P_IPV6) {
		if (segment_load(skb, segment, layer.at, &ip, sizeof(ip.v6)))
			return 0;
		__builtin_memcpy(source, &ip.words[1], sizeof(source));
		__builtin_memcpy(destination, &ip.words[3], sizeof(destination));
		segment->key.is_ipv6 = 1;
		proto = ip.v6.nexthdr;
		at = layer.at + sizeof(ip.v6);
		length = ip.v6.payload_len ? sizeof(ip.v6) + bpf_ntohs(ip.v6.payload_len) : 0;
	} else {
		return 0;
	}
	for (int i = 0; i < 2; i++) {
		segment->key.near[i] = segment->is_leaving ? source[i] : destination[i];
		segment->key.far[i] = segment->is_leaving ? destination[i] : source[i];
	}
	if (proto == IPPROTO_TCP) /* BIG TCP has no length in its header */
		return segment_read_tcp(skb, segment, at, length ? layer.at + length : skb->len);
	if (proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6)
		return segment_read_ping(skb, segment, at);
	return 0;
}
