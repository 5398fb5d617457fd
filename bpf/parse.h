/* Finds a packet's flow. Parsing cannot fail: the key holds as much as could be read. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "flow.h"
#include "fragment.h"
#include "ipsec.h"
#include "link.h"
#include "stray.h"
#include "tunnel.h"

#define MAX_EXTENSIONS 8

#define IPV4_MORE_FRAGMENTS 0x2000
#define IPV4_OFFSET 0x1fff
#define IPV6_OFFSET 0xfff8
#define ECN_MASK 3
#define ND_HOP_LIMIT 255 /* so it has not been routed */
#define ND_FIRST_TYPE 133
#define ND_LAST_TYPE 137

/* The start of a transport header, as far as TCP's length. */
struct transport {
	__u16 sport, dport;
	__u8 rest[TCP_OFFSET_AT - 4];
	__u8 tcp_offset;
};

struct extension {
	__u8 next, length;
	__u16 fragment_offset;
	__u32 fragment_id;
};

struct fragment {
	__u32 id;
	__u8 present, later;
};

static __always_inline int parse_has_ports(__u8 proto)
{
	return proto == IPPROTO_TCP || proto == IPPROTO_UDP || proto == IPPROTO_UDPLITE ||
	       proto == IPPROTO_SCTP || proto == IPPROTO_DCCP;
}

static __always_inline void parse_ipv4_key(struct packet *packet, const struct iphdr *ip)
{
	struct flow_key *key = &packet->key;

	packet->ecn = ip->tos & ECN_MASK;
	if (setup.has_dscps)
		packet->dscp = ip->tos >> 2;
	key->family = FAMILY_IPV4;
	key->proto = ip->protocol;
	key->src[0] = ip->saddr;
	key->dst[0] = ip->daddr;
}

static __always_inline void parse_ipv6_key(struct packet *packet, const struct ipv6hdr *ip)
{
	struct flow_key *key = &packet->key;

	packet->ecn = ip->flow_lbl[0] >> 4 & ECN_MASK;
	if (setup.has_dscps)
		packet->dscp = ip->priority << 2 | ip->flow_lbl[0] >> 6;
	key->family = FAMILY_IPV6;
	key->proto = ip->nexthdr;
	__builtin_memcpy(key->src, &ip->saddr, sizeof(key->src));
	__builtin_memcpy(key->dst, &ip->daddr, sizeof(key->dst));
}

static __always_inline void parse_ipv4(struct __sk_buff *skb, struct packet *packet,
				       struct fragment *fragment)
{
	struct iphdr ip;

	if (bpf_skb_load_bytes(skb, packet->headers, &ip, sizeof(ip)) || ip.ihl < 5)
		return;
	parse_ipv4_key(packet, &ip);
	packet->headers += ip.ihl * 4;
	fragment->id = ip.id | ip.protocol << 16;
	fragment->present = !!(ip.frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_OFFSET));
	fragment->later = !!(ip.frag_off & bpf_htons(IPV4_OFFSET));
}

static __always_inline void parse_ipv6(struct __sk_buff *skb, struct packet *packet,
				       struct fragment *fragment)
{
	struct extension extension;
	struct ipv6hdr ip;

	if (bpf_skb_load_bytes(skb, packet->headers, &ip, sizeof(ip)))
		return;
	parse_ipv6_key(packet, &ip);
	packet->headers += sizeof(ip);
	packet->control = ip.nexthdr == IPPROTO_ICMPV6 && ip.hop_limit == ND_HOP_LIMIT;
	for (int i = 0; i < MAX_EXTENSIONS && !fragment->later; i++) {
		__u8 kind = READ_ONCE(packet->key.proto);

		if (kind != IPPROTO_HOPOPTS && kind != IPPROTO_ROUTING && kind != IPPROTO_DSTOPTS &&
		    kind != IPPROTO_FRAGMENT && kind != IPPROTO_AH)
			return;
		if (bpf_skb_load_bytes(skb, packet->headers, &extension, sizeof(extension)))
			return;
		packet->key.proto = extension.next;
		packet->headers += sizeof(extension);
		if (kind != IPPROTO_FRAGMENT) {
			packet->headers += extension.length * (kind == IPPROTO_AH ? 4 : 8);
			continue;
		}
		fragment->id = extension.fragment_id;
		fragment->present = 1;
		fragment->later = !!(extension.fragment_offset & bpf_htons(IPV6_OFFSET));
	}
}

static __always_inline void parse_transport(struct __sk_buff *skb, struct packet *packet)
{
	struct flow_key *key = &packet->key;
	__u8 byte = 0;

	if (packet->control) {
		bpf_skb_load_bytes(skb, packet->headers, &byte, 1);
		packet->control = byte >= ND_FIRST_TYPE && byte <= ND_LAST_TYPE;
		return;
	}
	if (!parse_has_ports(key->proto) ||
	    bpf_skb_load_bytes(skb, packet->headers, &key->sport, 2 * sizeof(key->sport)))
		return;
	key->has_ports = 1;
	if (key->proto == IPPROTO_TCP)
		bpf_skb_load_bytes(skb, packet->headers + TCP_OFFSET_AT, &byte, 1);
	packet->headers += key->proto == IPPROTO_TCP ? (byte >> 4) * 4 : UDP_HEADER;
}

/* Returns the first layer on a device with no Ethernet header. */
static __always_inline struct layer parse_bare_layer(struct __sk_buff *skb)
{
	struct layer layer = {.type = bpf_ntohs(skb->protocol)};
	__u8 first = 0;

	/* A test run takes every packet for Ethernet, so the kernel's view of it is wrong. */
	if (setup.simulates) {
		bpf_skb_load_bytes(skb, 0, &first, 1);
		layer.type = link_ip_type(first);
	} else {
		layer.at = stray_bytes(skb);
	}
	return layer;
}

/* Copies each header out, so it also reaches those outside the linear data. */
__noinline int parse_any(struct __sk_buff *skb, struct packet *packet)
{
	struct fragment fragment = {};

	if (!packet)
		return 0;

	struct layer layer = setup.link_header ? link_of_ethernet(skb, 0) : parse_bare_layer(skb);

	if (!setup.link_header)
		packet->stray = layer.at;
	link_find_network(skb, &layer);
	packet->headers = layer.at;
	packet->link = layer.at - packet->stray;
	if (layer.type == ETH_P_IP)
		parse_ipv4(skb, packet, &fragment);
	else if (layer.type == ETH_P_IPV6)
		parse_ipv6(skb, packet, &fragment);
	if (packet->key.family == FAMILY_NONE) {
		packet->key.sport = bpf_htons(layer.type);
		packet->control = layer.is_control;
		return 0;
	}
	if (layer.hides_ecn)
		packet->ecn = 0;
	if (!fragment.later)
		parse_transport(skb, packet);
	if (fragment.present && (setup.keeps_flows || setup.has_rules))
		fragment_follow(&packet->key, fragment.id, !fragment.later);
	return 0;
}

static __always_inline int parse_plain_ports(struct packet *packet, __u8 proto, void *data,
					     __u32 at, void *end)
{
	const struct transport *transport = data + at;

	if (proto == IPPROTO_TCP && (void *)(transport + 1) <= end)
		packet->headers = at + (transport->tcp_offset >> 4) * 4;
	else if (proto == IPPROTO_UDP && (void *)transport + UDP_HEADER <= end)
		packet->headers = at + UDP_HEADER;
	else
		return 0;
	packet->key.sport = transport->sport;
	packet->key.dport = transport->dport;
	packet->key.has_ports = 1;
	return !ipsec_may_return(&packet->key);
}

/* The usual packet, TCP or UDP straight behind a plain IP header, is read where it lies. Each
 * family works out the flow's id for itself, as the fast path then need not keep the key. */
static __always_inline int parse_plain(struct __sk_buff *skb, struct packet *packet, __u64 *id)
{
	void *data = (void *)(long)skb->data, *end = (void *)(long)skb->data_end;
	const struct iphdr *ipv4 = data + ETH_HLEN;
	const struct ipv6hdr *ipv6 = data + ETH_HLEN;

	if (!setup.link_header || unlikely((void *)(ipv4 + 1) > end))
		return 0;

	__be16 type = *(const __be16 *)(data + offsetof(struct ethhdr, h_proto));

	if (type == bpf_htons(ETH_P_IP)) {
		if (unlikely(ipv4->ihl != 5 ||
			     ipv4->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_OFFSET)))
			return 0;
		parse_ipv4_key(packet, ipv4);
		if (unlikely(!parse_plain_ports(packet, ipv4->protocol, data,
						ETH_HLEN + sizeof(*ipv4), end)))
			return 0;
		*id = flow_id(&packet->key);
		return 1;
	}
	if (type != bpf_htons(ETH_P_IPV6) || (void *)(ipv6 + 1) > end)
		return 0;
	parse_ipv6_key(packet, ipv6);
	if (!parse_plain_ports(packet, ipv6->nexthdr, data, ETH_HLEN + sizeof(*ipv6), end))
		return 0;
	*id = flow_id(&packet->key);
	return 1;
}

/* Adds a tunnel's inner headers to those that each segment repeats. */
__noinline int parse_tunnel(struct __sk_buff *skb, struct packet *packet)
{
	if (!packet)
		return 0;

	__u32 headers = tunnel_headers(skb, packet->key.proto, packet->headers);

	packet->headers = MAX(packet->headers, headers);
	return 0;
}

static __always_inline void parse(struct __sk_buff *skb, struct packet *packet)
{
	__u64 unused_id;

	if (unlikely(!parse_plain(skb, packet, &unused_id)))
		parse_any(skb, packet);
	if (skb->gso_size && packet->key.proto != IPPROTO_TCP)
		parse_tunnel(skb, packet);
	if (!setup.link_header)
		packet->headers -= packet->stray;
}
