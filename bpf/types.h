/* Everything that Go and the program share. bpf2go generates the Go side.
 * A change to a type that lives in a pinned map needs a new maps.Layout. */
#pragma once

#include <linux/types.h>

enum scale {
	/* Bucket time is in ticks of 1/256 ns, and wraps after two years. */
	TICK_BITS = 8,
	/* A unit, the cost of one token, is in ticks with this many more fractional bits. */
	UNIT_BITS = 12,
	RULE_WORDS = 16,
	/* A bucket in HTB spreads its flows over this many leaves. */
	LANES = 16,
	/* The largest packet that may skip a queue, and the inverse of the rate's share for that.
	 */
	SPARSE_BYTES = 512,
	SPARSE_DIVISOR = 10,
	/* How flow.matched is packed, from its low end; the top half varies with mark and cgroup.
	 */
	SLOT_BITS = 12,
	GENERATION_BITS = 20,
};

enum waiter {
	WAITER_NONE,
	WAITER_FQ,
	WAITER_HTB
};
enum level {
	LEVEL_NONE,
	LEVEL_FLOW,
	LEVEL_RULE,
	LEVEL_TARGET
};
enum per {
	PER_FLOW,
	PER_SRC,
	PER_DST
};
enum family {
	FAMILY_NONE,
	FAMILY_IPV4,
	FAMILY_IPV6,
	FAMILIES
};
enum field {
	FIELD_SRC,
	FIELD_DST,
	FIELD_PROTO,
	FIELD_SPORT,
	FIELD_DPORT,
	FIELDS
};

/* Fixed when the program loads, so the verifier cuts out what a limit does not use. */
struct setup {
	__u32 generation;
	enum waiter waiter;
	__u8 link_header;
	__u8 observes;
	__u8 keeps_flows;
	__u8 has_flow_buckets;
	__u8 has_peers;
	__u8 has_peaks;
	__u8 has_rules;
	__u8 has_marks;
	__u8 has_cgroups;
	__u8 pad[3];
};

/* A bucket's settings. All are in ticks but the units; a bucket with no unit is off. */
struct bucket {
	__u64 unit;
	__u64 burst;
	__u64 queue;
	__u64 lease;      /* credit that one CPU may take in advance */
	__u64 share;      /* of the queue, that one of several flows may own; 0 is strictly FIFO */
	__u64 lone_share; /* the same for a flow that is alone */
	__u64 sparse_burst;
	__u64 peak_unit;
	__u64 per_packet;
};

/* All that applies to one rule's packets, or in slot 0 to those of no rule. */
struct class
{
	struct bucket flow, peer, rule, target;
	__u64 peer_mask[FAMILIES][2];
	__u64 settled_ns; /* by when this policy is taken to have come into force */
	enum per per;
	__u32 peer_slot;
	__u32 bulk_priority; /* HTB class of the first lane */
	__u32 sparse_priority;
	__u32 has_lanes;
	__u32 pad;
};

/* A bucket's state: when its credit is, or was, zero, and the terms on which that was reckoned. */
struct clock {
	__u64 empty_at;
	__u64 unit;
	__u64 queue;
	__u64 used_at; /* when it was last charged or converted */
	__u64 stretch; /* how long a flow with nothing waiting may wait, if that beats the queue */
};

struct lease {
	__u64 ticks;
	__u64 unit;
};

/* The state of a bucket that several flows share. */
struct queue {
	struct clock clock, sparse, peak;
	__u64 round_ends_ns;
	__u32 flows, flows_before;
};

/* The state of the target's or a rule's bucket. */
struct pool {
	struct queue queue;
	__u64 lane_used_ns[LANES];
};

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

struct peer_key {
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
	struct queue spare_peer;
	/* Stay zero: new entries are copied from them. */
	struct flow blank_flow;
	struct queue blank_peer;
	__u64 fragments[FRAGMENT_SLOTS];
};

/* From this value of a field up to the next edge, the rules in `set` accept the field. */
struct edge {
	__u64 high, low;
	__u32 table; /* field * FAMILIES + family */
	__u32 index;
	__u32 set;
	__u32 pad;
};

struct rule_set {
	__u64 words[RULE_WORDS];
};

/* What a rule asks beyond the headers. */
struct condition {
	__u32 mark, mark_mask;
	__u32 slot;
	__u32 has_cgroup;
};
