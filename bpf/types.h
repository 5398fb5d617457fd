/* The constants and basic types that Go and the program share. bpf2go generates the Go side. */
#pragma once

#include <linux/types.h>

enum scale {
	/* Bucket time is in ticks of 1/256 ns, and wraps after two years. */
	TICK_BITS = 8,
	/* A unit, the cost of one token, is in ticks with this many more fractional bits. */
	UNIT_BITS = 12,
	/* No debt needs more bits than this, which is three days. A clock that seems further ahead
	 * has been idle for so long that the difference has wrapped. */
	DEBT_BITS = 56,
	/* An odometer has the bytes in this many low bits, and the packets above them. */
	ODOMETER_BYTE_BITS = 38,
	/* A set of rules is a bitmap of so many 64-bit words. */
	RULE_WORDS = 16,
	/* Under HTB, share-by spreads addresses over this many leaves. */
	LANES = 16,
	/* Packets of up to so many bytes may skip a queue, on this fraction of the rate. */
	SPARSE_BYTES = 1522,
	SPARSE_DIVISOR = 4,
	/* Only packets this small may skip a peak, or pass a policer that bulk traffic has left in
	 * debt, and that on this fraction of its rate. */
	SMALL_BYTES = 512,
	POLICED_DIVISOR = 16,
	/* CoDel's target is this fraction of a bucket's fair_wait. */
	TARGET_DIVISOR = 3,
	/* A share may send this far ahead of its turn, if the burst is as long. */
	SHARE_LEAD_MS = 10,
	/* A fraction of a rate is in parts of this. */
	WHOLE_RATE = 1 << 30,
	/* Rules may nest so deep, and so may sites. */
	MOST_LEVELS = 6,
	/* limited_by has an enum level in these low bits, and above them how many parents up it is.
	 */
	LEVEL_BITS = 4,
	/* How flow.matched is packed, from its low end; the top half varies with mark and cgroup.
	 */
	SLOT_BITS = 12,
	GENERATION_BITS = 20,
};

/* Where packets wait. */
enum qdisc {
	QDISC_NONE,
	QDISC_FQ,
	QDISC_HTB
};
enum level {
	LEVEL_NONE,
	LEVEL_FLOW,
	LEVEL_RULE,
	LEVEL_TARGET,
	LEVEL_SUBSCRIBER,
	LEVEL_SITE,
	LEVEL_GROUP
};
enum per {
	PER_FLOW,
	PER_SRC,
	PER_DST,
	PER_SRC_MAC,
	PER_DST_MAC,
	PER_SUBSCRIBER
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
	FIELD_DSCP,
	FIELD_SRC_MAC,
	FIELD_DST_MAC,
	FIELD_TAG,
	FIELD_SITE,
	FIELD_USER,
	FIELD_WHEN,
	FIELDS
};

enum framing {
	FRAMING_NONE, /* no overhead is set, and a packet costs its frame */
	FRAMING_PLAIN,
	FRAMING_ATM,
	FRAMING_PTM
};

/* What the line adds to each IP packet. */
struct line {
	enum framing framing;
	__s16 overhead;
	__u16 mpu; /* the least length, before framing */
};

/* The offsets that lead from a socket to its cgroup and its user in the running kernel. All are
 * zero unless rules match those at ingress. */
struct sockets {
	__u16 word_size;
	__u16 socket_cgroup, cgroup_parent, cgroup_node, node_id;
	__u16 socket_user;
};

/* Where a conntrack entry has the sources of its two tuples. Both are zero unless the limit goes by
 * inside addresses. */
struct nat {
	__u16 original_source, reply_source;
};

/* Fixed when the program loads, so the verifier cuts out what a limit does not use. The plain
 * program (plain.c) has only the volatile members. */
struct setup {
	volatile __u32 generation;
	volatile __u32 jiffy_ns;
	volatile enum qdisc qdisc;
	__u32 shares;                 /* the most that divide any one rate */
	__u32 rule_levels;            /* how deep the rules nest */
	__u32 deferred_rules;         /* how many rules pay the target as their packets leave */
	__u32 slots;                  /* of the policy, if it has a quota */
	volatile __u32 table_entries; /* of flows, and of addresses */
	volatile struct line line;
	struct sockets sockets;
	volatile struct nat nat;
	volatile __u8 link_header;
	volatile __u8 simulates;
	__u8 observes;
	volatile __u8 keeps_flows;
	volatile __u8 has_flow_buckets;
	__u8 has_addresses;
	__u8 has_peaks;
	__u8 has_rules;
	__u8 has_marks;
	__u8 has_cgroups;
	volatile __u8 at_ingress;
	volatile __u8 meets_decrypted; /* what IPsec decrypts passes this hook a second time */
	volatile __u8 hands_back;      /* a local socket may keep what is dropped here */
	__u8 has_dscps;
	__u8 has_macs;
	__u8 has_tags;
	__u8 has_users, has_times;
	volatile __u8 has_share_by;
	volatile __u8 has_leases;
	__u8 has_quotas;
	/* A guard meets these quotas after this program. */
	__u8 prepays_rules, prepays_target, prepays_group;
	__u8 is_guard;
	__u8 is_download; /* the limit is on what arrives at its target, wherever it is attached */
	__u8 subscriber_side; /* PER_SRC or PER_DST, if it has subscribers */
	__u8 shapes_subscribers;
	__u8 has_sites;
	__u8 has_site_tree, has_group;
	__u8 has_parents;     /* either of those, or nested rules */
	volatile __u8 stamps; /* the qdisc is fq, or has fq in its leaves */
};

/* A bucket's state: when its credit is, or was, zero, and the parameters on which that was
 * reckoned. */
struct clock {
	__u64 empty_at;
	union {
		__u64 unit;        /* of a bucket's own clock */
		__u64 fingerprint; /* of the settings, for a side clock: see clock_adopt */
	};
	__u64 queue;
	__u64 used_at;  /* when it was last charged or converted */
	__u64 gso_room; /* the wait that an offloaded packet has made room for, beyond the queue */
};

struct count {
	__u64 packets, bytes;
};

struct lease {
	__u64 ticks;
	__u64 unit;
};
