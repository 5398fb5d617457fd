/* What a limit asks of packets, and the state of the buckets that flows share. */
#pragma once

#include "types.h"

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
struct terms {
	struct bucket flow, address, rule, target;
	__u64 address_mask[FAMILIES][2];
	__u64 in_force_ns; /* by when this policy is taken to have come into force */
	enum per per;
	__u32 address_slot;
	__u32 bulk_priority; /* HTB class of the first lane */
	__u32 sparse_priority;
	__u32 has_lanes;
	__u32 pad;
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
	__u32 has_cgroup, cgroup_id;
};
