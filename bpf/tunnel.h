/* Each segment of an offloaded packet in a tunnel repeats the inner headers as well as the outer
 * ones. The kernel does not tell a program of them, so they are found here. */
#pragma once

#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "link.h"
#include "packet.h"

#define UDP_HEADER 8
#define TCP_OFFSET_AT 12
#define GRE_HEADER 4
#define VXLAN_HEADER 8 /* as Geneve's is, without its options */
#define GENEVE_OPTION_WORDS 0x3f
#define MAX_IP_LENGTH 0xffff

/* The start of a GRE, a Geneve or a VXLAN header. */
struct tunnel {
	__u8 flags, more_flags;
	__be16 type;
};

/* Returns where the payload of a TCP or UDP packet starts, or 0 unless the packet ends where the
 * frame does. That check tells a tunnel from other data, as tunnels can use any UDP port. */
__noinline __u32 tunnel_payload_at(struct __sk_buff *skb, __u32 at)
{
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
	} ip;
	__u32 left = packet_length(skb) - at, claimed;
	__u8 proto, tcp_offset = 0;

	if (bpf_skb_load_bytes(skb, at, &ip, sizeof(ip.v4)))
		return 0;
	if (ip.v4.version == 4) {
		proto = ip.v4.protocol;
		claimed = bpf_ntohs(ip.v4.tot_len);
		at += ip.v4.ihl * 4;
	} else {
		proto = ip.v6.nexthdr;
		claimed = bpf_ntohs(ip.v6.payload_len);
		left -= sizeof(ip.v6);
		at += sizeof(ip.v6);
	}
	if (claimed != (left > MAX_IP_LENGTH ? 0 : left)) /* BIG TCP claims no length */
		return 0;
	if (proto != IPPROTO_TCP)
		return proto == IPPROTO_UDP ? at + UDP_HEADER : 0;
	bpf_skb_load_bytes(skb, at + TCP_OFFSET_AT, &tcp_offset, 1);
	return at + (tcp_offset >> 4) * 4;
}

/* `at` is the end of the outer headers. Returns the end of the inner ones for IP in IP, GRE, Geneve
 * and VXLAN, and 0 for any other packet. */
static __always_inline __u32 tunnel_headers(struct __sk_buff *skb, __u32 proto, __u32 at)
{
	struct layer inner = {.at = at, .type = ETH_P_IP};
	struct tunnel header;

	if (bpf_skb_load_bytes(skb, at, &header, sizeof(header)))
		return 0;
	if (proto == IPPROTO_GRE) {
		/* A checksum, a key and a sequence number take a word each. */
		__u32 words =
			(header.flags >> 7) + (header.flags >> 5 & 1) + (header.flags >> 4 & 1);

		inner.at += GRE_HEADER + 4 * words;
		inner.type = bpf_ntohs(header.type);
	} else if (proto == IPPROTO_UDP) {
		inner.at += VXLAN_HEADER;
		inner.type = ETH_P_TEB;
		if (header.type == bpf_htons(ETH_P_TEB))
			inner.at += 4 * (header.flags & GENEVE_OPTION_WORDS);
	} else if (proto != IPPROTO_IPIP && proto != IPPROTO_IPV6) {
		return 0;
	}
	if (inner.type == ETH_P_TEB)
		inner = link_of_ethernet(skb, inner.at);
	link_find_network(skb, &inner);
	return link_is_ip(inner.type) ? tunnel_payload_at(skb, inner.at) : 0;
}
