/* A direct-mapped cache of ports. Only a datagram's first fragment has any, so they are kept for
 * the fragments that follow it; one that is not found there counts as a flow without ports. */
#pragma once

#include "packet.h"

/* From its low end, an entry has the two ports, the protocol, and a tag of its datagram. */
#define FRAGMENT_TAG_SHIFT 40

static __always_inline __u64 fragment_hash(const struct flow_key *key, __u32 id)
{
	const __u64 words[] = {key->src[0], key->src[1], key->dst[0], key->dst[1], id};
	__u64 hash = 1;

#pragma unroll
	for (int i = 0; i < 5; i++) {
		hash = (hash ^ words[i]) * GOLDEN_64;
		hash ^= hash >> 32;
	}
	return hash;
}

/* An entry is one word, written at once: tag, protocol, destination port, source port. */
static __always_inline void fragment_follow(struct flow_key *key, __u32 id, int is_first)
{
	struct common *state = map_at(&common, 0);
	__u64 hash = fragment_hash(key, id), tag = hash >> FRAGMENT_TAG_SHIFT | 1;

	if (!state)
		return;

	__u64 *slot = &state->fragments[hash % FRAGMENT_SLOTS];

	if (is_first) {
		if (key->has_ports)
			*slot = tag << FRAGMENT_TAG_SHIFT | (__u64)key->proto << 32 |
				(__u32)key->dport << 16 | key->sport;
		return;
	}

	__u64 entry = READ_ONCE(*slot);

	if (entry >> FRAGMENT_TAG_SHIFT == tag) {
		key->proto = entry >> 32;
		key->dport = entry >> 16;
		key->sport = entry;
		key->has_ports = 1;
	}
}
