/* What a limit asks of packets, and the state of the buckets that flows share. */
#pragma once

#include "types_quota.h"

/* A bucket's settings. All are in ticks but the units; a bucket with no unit is off. */
struct bucket {
	__u64 unit;
	__u64 burst;
	__u64 queue;
	union {
		__u64 lease;      /* credit that one CPU may take in advance */
		__u64 flow_lease; /* for a flow's bucket: the same, as its odometer counts */
	};
	/* How long a flood may wait behind its own packets, among rivals and alone. A bucket with
	 * no fair_wait is first in, first out. */
	__u64 fair_wait, lone_wait;
	__u64 few_packets;  /* a backlog that is too small to be dropped for its wait */
	__u64 sparse_burst; /* of the allowance for sparse packets */
	__u64 peak_unit;
	__u64 per_packet;
};

/* Which packets count as one address. */
struct grouping {
	__u64 ipv4_mask[2], ipv6_mask[2];
	__u16 per;           /* an enum per */
	__u16 by_subscriber; /* whether a subscriber counts as one, whatever its addresses */
	__u32 id; /* keeps its entries in the table apart from those of other groupings */
};

/* A share's settings. Parts and times are of the outermost rate that is divided. */
struct share_params {
	__u64 memory;        /* over how many ticks its rate is averaged */
	__u64 least_offered; /* of that time, what it gets when every share is busy */
	__u32 guarantee;     /* in parts of WHOLE_RATE */
	__u32 trickle; /* the guarantee of all shares below the first priority, if it is one */
	__u32 weight;
	__u16 slot; /* of the rule that has its state, or 0 for the target */
	__u16 next; /* the next share of the same rate: twice its slot, and 1 more for a branch */
};

/* All that applies to one rule's packets, or in slot 0 to those of no rule. */
struct params {
	struct bucket flow, address, rule, target;
	struct grouping per;                /* for the address bucket */
	struct grouping rule_by, target_by; /* for share-by */
	/* The share that its packets wait in, and, if shares of its own divide the rule, what the
	 * rule is as a whole. That is a branch. */
	struct share_params share, branch;
	/* The slots of the rates that are divided on the way to that share, from the outermost. */
	__u16 divided[MOST_LEVELS], divisions;
	__u16 first_share; /* of those that divide this slot's rate, as share_params.next */
	__u16 parent;      /* the slot of the rule's parent, or 0 */
	__u16 level;       /* of the rule, from 1 */
	__u32 pad;
	/* What the keys of its sites start from, and the key of its group. 0 is none. */
	__u64 sites, group;
	struct quota rule_quota, target_quota;
	__u64 in_force_ns; /* by when this policy is taken to have come into force */
	__u32 rates;       /* a digest of the buckets, never 0 */
	__u32 bulk_class;  /* the HTB leaf, or the first of its lanes */
	__u32 sparse_class;
	__u32 has_lanes;
	__u32 is_deferred, next_deferred; /* the list of deferred rules starts at slot 0 */
	__u16 has_plans; /* whether a subscriber's packet meets its plan; an exempt one does not */
	__u16 is_free;   /* whether it spends no quota */
	__u32 has_rule_flow; /* whether `flow` is the rule's, which also holds for subscribers */
};

/* Who is next among the flows or addresses that wait together. `served`, `tail` and each one's
 * finish count the service that one of them would get if it always had packets waiting. */
struct queue {
	__u64 served, tail;
	__u64 owed; /* the backlog of all of them, as the last packet left it */
	union {
		__u64 crowded_until;  /* for a shaper: no flow is alone until `served` is here */
		__u64 allowance_ends; /* for a policer: until when small packets may pass its debt
				       */
	};
	struct clock sparse;
	__u64 next_lane;
};

/* A ration is how much each subscriber in a queue may have sent beyond its minimum. */
struct ration {
	__u64 level, raised_at;
	__u64 risen; /* lately */
	__u64 pacer, paced_until;
};

/* The state of a share. */
struct share {
	struct queue queue;
	struct ration ration;
	__s64 owed;    /* its part of the target's debt */
	__u64 offered; /* how much of the target's time it could have used lately */
};

/* The state of the target's or a rule's bucket, and of its share. */
struct shared_bucket {
	struct clock clock, peak;
	struct queue queue;
	struct ration ration;
	struct share share;
	__u64 unpaid; /* of a deferred rule's debt, what the target has not been charged for */
	struct count handed_back; /* of what its totals count as dropped */
	struct share branch;
	__u64 divided_at; /* of the last round over its shares */
};

/* The state of an address: its bucket under `per`, or its place under share-by. */
struct address {
	struct clock clock;
	struct queue queue; /* of its flows */
	__u64 finish;
	__u64 lane, pad;
	__u64 ration_mark;
};

/* The queues that a flow can be in. */
enum place {
	IN_ADDRESS,
	IN_RULE,
	IN_TARGET,
	PLACES
};

/* What a flow has waiting. Zero is valid, and packets that wait for nothing may pass unseen. */
struct backlog {
	union {
		__u64 finish[PLACES];             /* in a shaper's queue */
		__u64 allowance_empty_at[PLACES]; /* the clock of its part of a policer's allowance
						   */
	};
	__u64 departs_ns; /* of its last packet that waited, or skipped a queue */
	__u64 quiet_ns;   /* from when HTB surely holds none of its data */
	__u32 rates;      /* of the parameters under which departs_ns was reckoned */
	__s16 streak;     /* how steadily its packets are sparse */
	__u16 pad;
};

struct codel {
	__u64 long_since_ns; /* 0 while the backlog is below the target */
	__u64 next_ns;       /* of the next signal */
	__u32 count, spacing_ns;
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
