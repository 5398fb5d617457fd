/* The flows and the counters. */
#pragma once

#include "types_params.h"

struct counters {
	struct count passed, dropped, delayed, would_drop, would_delay;
	__u64 marked;
};

/* One CPU's part of the target's or a rule's counters. */
struct cpu_totals {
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

enum table_scale {
	TABLE_WAYS = 8,
	/* An entry's state counts the packets that hold it, below this bit. Above it, it counts how
	 * often the entry has been given away, by which Go knows that it has read one flow. */
	ENTRY_LOCKED = 1 << 15,
	ENTRY_REWRITTEN = 1 << 16,
	/* A grouping's id is a slot, and above it 0 for `per`, or more for share-by. */
	GROUPING_SLOT_BITS = 16,
	ARRIVAL_WAYS = 4,
	ARRIVAL_SET_BITS = 12,
};

struct table_set {
	union {
		__u8 tags[TABLE_WAYS]; /* a byte of each entry's hash, or 0 while it is empty */
		__u64 all_tags;
	};
	__u32 lock;
	__u32 refused; /* when a key with this first set was last turned away, in table_time */
};

/* The start of each entry of a table. */
struct entry {
	__u64 id;
	__u32 state;
	__u32 born; /* in table_time */
};

/* What a flow may send on the fast path, and what it has sent there. */
struct flow_lease {
	__u64 odometer;
	__u64 until;            /* the reading at which the lease is spent */
	__u64 jiffies_began_ns; /* turns jiffies into the time that the general path reads */
	/* For a shaper: the policy under which the flow's last packet passed at once, or 0 if that
	 * waited; and the packet's class. */
	__u32 policy, class;
	__u64 start;         /* the reading at which the entry became this flow's */
	struct count passed; /* the full numbers since then, as of the last renewal */
};

/* What the fast path uses comes first, and fills one cache line. */
struct flow {
	struct entry entry;
	__u64 seen_ns;
	__u64 matched;
	struct flow_lease lease;
	struct flow_key key;
	struct clock clock;
	struct counters counters; /* of the general path */
	__u64 limited_ns;
	struct backlog backlog;
	__u64 subscriber;
	__u8 limited_by, was_dropped;
	/* Set if its last packet was new data of a local TCP socket, and was dropped. */
	__u8 was_refused, pad;
	__u32 refused_sequence;
	struct count handed_back; /* of what was dropped */
	struct codel codel;
	__u64 stamped_ns; /* the last departure time that it was given under HTB */
	__u32 inside, nat_tries;
} __attribute__((aligned(64)));

/* As backlog.finish, in each site, each parent of the flow's rule, and the group. It is apart from
 * the flow because few limits need it. */
struct parent_finishes {
	__u64 site[MOST_LEVELS], rule[MOST_LEVELS - 1], group;
};

struct address_key {
	__u64 address[2];
	__u32 grouping; /* its id */
	__u8 family, per, pad[2];
};

struct address_entry {
	struct entry entry;
	__u64 seen_ns;
	struct address_key key;
	struct address address;
};

/* Stands in for the entries that the tables could not give to a rule's newcomers. */
struct spare {
	struct flow flow;
	struct address address, sharing; /* under `per`, and under share-by */
};

/* Where the packets with one flow hash have lately come in. */
struct arrival {
	__u64 hash_and_tag; /* one word, so that no flow ever has another's tag */
	__u32 sender;       /* its address, folded */
	__u32 noted;        /* in table_time */
};

struct arrival_set {
	struct arrival ways[ARRIVAL_WAYS];
};

/* What the first packets of some senders' flows have waiting, as if they were one flow. */
struct newcomers {
	__u64 finish[PLACES];
	struct codel codel;
	__u64 flood_ends_ns; /* until then they count as a flood */
};

#define NEWCOMER_BITS 4
#define FRAGMENT_SLOTS 1024
/* Two for each pair of words that flow_id mixes. */
#define FLOW_SEEDS 10

struct common {
	struct shared_bucket target;
	__u64 paid_at; /* of the last round over the deferred rules */
	struct clock control;
	__u64 drops_are_hidden; /* from local TCP sockets, as the last one to have a drop showed */
	__u64 table_full_ns;    /* when a newcomer last found no entry that it could have */
	__u64 flow_seeds[FLOW_SEEDS]; /* kept here by Go, for the next program over these flows */
	__u64 fragments[FRAGMENT_SLOTS];
	struct newcomers newcomers[1 << NEWCOMER_BITS];
	struct address in_group; /* the limit's place among its group's members */
};
