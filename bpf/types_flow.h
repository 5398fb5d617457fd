/* The flows and the counters. */
#pragma once

#include "types_terms.h"

struct count {
	__u64 packets, bytes;
};

struct counters {
	struct count passed, dropped, delayed, would_drop, would_delay;
	__u64 marked;
};

/* One CPU's part of the target's or a rule's accounts. */
struct tally {
	struct lease lease;
	struct counters counters;
	__u64 flows_created;
};

/* Addresses and ports are in network order. With no family, sport is the EtherType. */
struct flow_key {
	__u64 src[2], dst[2];
	__u16 sport, dport;
	__u8 family, proto, has_ports, pad;
};

struct flow {
	struct clock clock;
	__u64 seen_ns;
	__u64 matched;
	struct counters counters;
	__u64 limited_ns;
	__u64 departs_ns;             /* of its last packet that was queued */
	__u64 backlog, backlog_at_ns; /* its bytes that are waiting, and as of when */
	__u32 rounds[LEVEL_TARGET];   /* in which it was last counted, at each level */
	__u8 limited_by, was_dropped, lane, warned;
};

struct address_key {
	__u64 address[2];
	__u32 slot;
	__u8 family, per, pad[2];
};

#define FRAGMENT_SLOTS 1024

struct common {
	struct pool target;
	struct clock control;
	/* Stand in for entries that a table could not give, so that their packets are limited too.
	 */
	struct flow spare_flow;
	struct queue spare_address;
	/* Stay zero: new entries are copied from them. */
	struct flow blank_flow;
	struct queue blank_address;
	__u64 fragments[FRAGMENT_SLOTS];
};
