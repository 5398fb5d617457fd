/* Tells by which interface a packet came into this host, for a rule with `from`.
 *
 * The kernel keeps only the last one, which is the bridge, the bond or the VLAN above a source, and
 * forgets even that in a tunnel. Each field that could carry more belongs to other programs. So a
 * small program on each source notes the packet's flow hash in a map. The kernel keeps that hash
 * through NAT, queues and tunnels, and copies it to clones and fragments. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "packet.h"
#include "table.h"

/* A note outlasts a packet's wait for ARP, unless newer ones fill its set. */
#define ARRIVAL_KEPT_NS (5000 * NS_PER_MS)

/* No interface has tag 0 or 1. Go has a copy. */
static __always_inline __u32 arrival_tag_of(__u32 ifindex)
{
	return ifindex + 1;
}

/* Reads the sender's address, and returns the IP protocol, or -1 if the packet is not IP. */
static __always_inline int arrival_read_sender(struct __sk_buff *skb, __u64 *sender)
{
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
		__u64 words[5];
	} ip;

	if (skb->protocol == bpf_htons(ETH_P_IP) &&
	    !bpf_skb_load_bytes_relative(skb, 0, &ip, sizeof(ip.v4), BPF_HDR_START_NET)) {
		*sender = ip.v4.saddr;
		return ip.v4.protocol;
	}
	if (skb->protocol == bpf_htons(ETH_P_IPV6) &&
	    !bpf_skb_load_bytes_relative(skb, 0, &ip, sizeof(ip.v6), BPF_HDR_START_NET)) {
		*sender = ip.words[1] ^ ip.words[2];
		return ip.v6.nexthdr;
	}
	return -1;
}

/* A tunnel keeps a hash only if it is final, as one over ports is. That of a tunnel's own packet
 * must not be, or all the flows inside would keep it when they are unpacked here. */
static __always_inline int arrival_may_fix_hash(int proto)
{
	return proto >= 0 && proto != IPPROTO_IPIP && proto != IPPROTO_IPV6 &&
	       proto != IPPROTO_GRE && proto != IPPROTO_ESP;
}

static __always_inline __u32 arrival_fold(__u64 address)
{
	return address * GOLDEN_64 >> 32;
}

static __always_inline struct arrival_set *arrival_set_of(__u32 hash)
{
	return map_at(&arrivals, hash * GOLDEN_32 >> (32 - ARRIVAL_SET_BITS));
}

/* Takes the hash's own note, or else the oldest of its set. */
static __always_inline void arrival_note(struct __sk_buff *skb)
{
	__u32 hash = bpf_get_hash_recalc(skb), now = table_time(bpf_ktime_get_coarse_ns());
	struct arrival_set *set = arrival_set_of(hash);
	__u64 sender = 0;

	if (arrival_may_fix_hash(arrival_read_sender(skb, &sender)))
		bpf_set_hash(skb, hash);
	if (!set)
		return;

	struct arrival *note = &set->ways[0];
	struct arrival wanted = {(__u64)hash << 32 | arrival_tag_of(skb->ifindex),
				 arrival_fold(sender), now};

#pragma unroll
	for (int i = 0; i < ARRIVAL_WAYS; i++) {
		struct arrival *way = &set->ways[i];

		if (way->hash_and_tag >> 32 == hash) {
			note = way;
			break;
		}
		if (!way->hash_and_tag ||
		    (note->hash_and_tag && now - way->noted > now - note->noted))
			note = way;
	}
	/* It is seldom written, so that CPUs can share the cache line. */
	if (note->hash_and_tag != wanted.hash_and_tag || note->sender != wanted.sender ||
	    note->noted != now)
		*note = wanted;
}

/* Returns the packet's tag, given its destination as arrival_read_sender would. A reply can have
 * the same hash as the packet that was noted, but goes to its sender. */
__noinline __u32 arrival_look_up(struct __sk_buff *skb, __u64 destination)
{
	__u32 hash = setup.has_tags ? skb->hash : 0;
	const struct arrival_set *set = hash ? arrival_set_of(hash) : NULL;

#pragma nounroll
	for (int i = 0; set && i < ARRIVAL_WAYS; i++) {
		const struct arrival *note = &set->ways[i];
		__u64 hash_and_tag = READ_ONCE(note->hash_and_tag);
		__u32 noted = READ_ONCE(note->noted); /* before the time, so that it is not later */

		if (hash_and_tag >> 32 == hash && note->sender != arrival_fold(destination) &&
		    table_time(bpf_ktime_get_coarse_ns()) - noted < table_time(ARRIVAL_KEPT_NS))
			return hash_and_tag;
	}
	return arrival_tag_of(skb->ingress_ifindex);
}

/* Gives a parsed packet its tag. */
static __always_inline void arrival_find(struct __sk_buff *skb, struct packet *packet)
{
	if (setup.has_tags)
		packet->tag = arrival_look_up(skb, packet->key.dst[0] ^ packet->key.dst[1]);
}
