/* What the program knows and decides about a packet, and its size on the wire. */
#pragma once

#include "bucket.h"

struct verdict {
	__u64 wait_ns;
	__u32 priority; /* for HTB; 0 goes by no class */
	__u8 dropped, marked, skipped;
	__u8 limited_by;
};

struct packet {
	struct flow_key key;
	__u64 now_ns, in_force_ns;
	__u32 bytes, segments;
	__u32 headers; /* the bytes that each segment repeats */
	__u8 control;  /* ARP or neighbour discovery */
	__u8 ecn;
	struct verdict verdict;
};

/* The kernel's wire_len covers every segment's headers at egress, tunnels included, but not at
 * ingress; and packets from tap and virtio devices do not say how many segments they hold. */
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

static __always_inline __u64 packet_cost(const struct packet *packet, const struct bucket *bucket,
					 __u64 unit)
{
	return bucket_cost(unit, bucket->per_packet ? packet->segments : packet->bytes);
}
