/* What the program knows and decides about a packet, and its size on the wire. */
#pragma once

#include "bucket.h"
#include "overhead.h"

struct verdict {
	__u64 wait_ns;
	__u64 held_ns; /* the part of that for which a departure time holds it */
	__u16 class;   /* of HTB; 0 goes by none */
	__u8 lane;     /* which of the LANES leaves its address has, from 1; or 0 */
	__u8 dropped, handed_back, marked, skipped;
	__u8 limited_by;
};

/* A rate that shares divide, as a packet finds it. Its times are of the outermost rate. */
struct division {
	__u64 debt;
	__u64 offered; /* as a share's */
	__u16 slot;
	__u16 held_at; /* the level of the rule whose own rate has made the debt, or 0 */
};

struct packet {
	struct flow_key key;
	__u64 now_ns, in_force_ns;
	__u64 src_mac, dst_mac; /* as numbers, if the limit asks for them */
	__u32 bytes, segments;
	__u32 line_bytes; /* what it takes up on the line, if an overhead is set */
	__u16 link;       /* the bytes before its IP header, if more than the link header */
	__u16 headers;    /* the bytes that each segment repeats */
	__u8 stray;       /* the bytes at its start that the device does not carry */
	__u8 control;     /* ARP, neighbour discovery, or another of the link's own messages */
	__u8 ecn, dscp;
	__u8 is_sparse, spends_quotas;
	__u8 cannot_wait;       /* it arrives, and its detour is out of order */
	__u8 would_stall;       /* its socket is local, and has nothing in flight */
	__u8 is_call;           /* it is sparse, not full, and of a steady flow */
	__u8 is_of_flood;       /* it is the first of its flow, in a flood of such */
	__u8 may_pace;          /* its subscriber has a minimum, and is not held back by its plan */
	__u8 is_within_minimum; /* of its subscriber */
	__u32 tag;              /* of the interface that it came in by, if the limit asks */
	__u32 slot;             /* of the rule that it matches */
	__u32 subscriber;       /* the row, or 0 */
	__u32 inside;           /* its IPv4 address behind NAT, or 0 */
	__u32 finishes;         /* its flow's index in parent_finishes */
	__u32 address;          /* its index in the table of addresses, */
	__u32 grouping;         /* under the grouping whose id is the complement of this */
	__u32 site, group;      /* their rows, or 0 */
	__u16 slowed;           /* the parents that are beyond a quota, as a set of gate_bit */
	__u16 classes_from;     /* the parameters that have its HTB classes, if not its own */
	struct verdict verdict;
	struct division division; /* that has its share */
};

/* The packet that a CPU's general path is working on. It would take too much of the stack. */
MAP(own_packet, PERCPU_ARRAY, 0, __u32, struct packet);

/* A simulated packet may be cut short, and has its full length in cb[0]. */
static __always_inline __u32 packet_length(const struct __sk_buff *skb)
{
	return setup.simulates ? READ_ONCE(skb->cb[0]) : skb->len;
}

static __always_inline void packet_read_macs(struct packet *packet, struct __sk_buff *skb)
{
	__be16 macs[6] = {};

	if (!setup.has_macs && !(setup.subscriber_side && setup.link_header))
		return;
	bpf_skb_load_bytes(skb, 0, macs, sizeof(macs));
	for (int i = 0; i < 3; i++) {
		packet->dst_mac = packet->dst_mac << 16 | bpf_ntohs(macs[i]);
		packet->src_mac = packet->src_mac << 16 | bpf_ntohs(macs[3 + i]);
	}
}

/* The kernel's wire_len covers every segment's headers at egress, but not at ingress; and packets
 * from tap and virtio devices do not say how many segments they hold. */
static __always_inline void packet_measure(struct packet *packet, const struct __sk_buff *skb,
					   __u32 length, __u32 wire_length)
{
	__u32 size = skb->gso_size, segments = skb->gso_segs;

	packet->bytes = length;
	packet->segments = 1;
	if (!size || length <= packet->headers)
		return;
	if (!segments)
		segments = (length - packet->headers + size - 1) / size;
	length += (segments - 1) * packet->headers;
	packet->bytes = MAX(length, wire_length);
	packet->segments = segments;
}

/* Call it after packet_measure, with the same length. */
static __always_inline void packet_add_overhead(struct packet *packet, const struct __sk_buff *skb,
						__u32 length)
{
	if (!setup.line.framing)
		return;

	__u32 more = packet->segments - 1;
	__u32 full = more ? skb->gso_size + (packet->bytes - length) / more : 0;

	packet->line_bytes = overhead_of_all(packet->bytes, packet->segments, full,
					     MAX(packet->link, setup.link_header));
}

/* The bytes for which a byte rate charges the packet. Counters count packet->bytes. */
static __always_inline __u32 packet_charged(const struct packet *packet)
{
	return setup.line.framing ? packet->line_bytes : packet->bytes;
}

static __always_inline __u64 packet_cost(const struct packet *packet, const struct bucket *bucket,
					 __u64 unit)
{
	return bucket_cost(unit, bucket->per_packet ? packet->segments : packet_charged(packet));
}
