/* The table of subscribers, which all limits that name one file share. */
#pragma once

#include "types_flow.h"

enum subscriber_scale {
	/* The rows come in pages, so that the table grows without moving a counter. */
	PAGE_ROWS = 2048,
	MOST_PAGES = 1024,
	/* An owner has a row's number in this many low bits, and above them the prefix's length. */
	OWNER_ROW_BITS = 24,
	/* Stands for the family in the key of a MAC address. */
	OWNER_IS_MAC = 48,
};

/* One direction of a subscriber. With no unit it is only counted. */
struct subscriber_direction {
	__u64 unit, min_unit;
	__u64 minimum_empty_at; /* the clock of its minimum */
	struct clock clock;
	struct counters counters;
	struct queue queue; /* of its flows */
};

enum plan_flag {
	PLAN_QUOTA_BLOCKS = 1,
	PLAN_IS_SUSPENDED = 2,
	PLAN_HAS_BOOST = 4,
};

/* What one direction has left of a boost. */
struct boost_credit {
	__u64 empty_at; /* a clock at the plan's rate, or 0 if it is full */
	__u64 is_spent;
};

/* Boosts are in a trie, as that takes no memory while it is empty. */
struct boost_key {
	__u32 length; /* always that of the whole row */
	__be32 row;
};

/* So many bytes may pass at the peak. Few plans have that, so it is kept beside the rows. */
struct boost {
	__u64 bytes, peak_unit;
	struct boost_credit down, up;
};

/* A row belongs to one name for as long as the table lasts, and row 0 to none. Go writes single
 * words of it in place, while packets count in the others. */
struct subscriber {
	__u64 site; /* a digest of the name, or 0 */
	__u64 quota_bytes;
	__u64 slowed_unit; /* beyond the quota */
	__u64 flags;       /* a set of enum plan_flag */
	struct window window;
	struct usage usage;
	struct subscriber_direction down, up;
};

/* The length counts the family's bits too. */
struct subscriber_prefix {
	__u32 length;
	__u32 family;
	__u32 address[4];
};

struct subscriber_head {
	__u32 version; /* changes with the owner of any address */
	/* Only Go reads these. */
	__u32 state, last_row, names, subscribers, edits;
	__s64 lost_ns;
	__u64 save_errno;
};
