/* The table of sites and groups. They are parents whose state lies outside a limit, so that many
 * limits can spend one rate. */
#pragma once

#include "types_subscriber.h"

enum parent_scale {
	MOST_PARENTS = 1 << 17,
	PARENT_NAME_BYTES = 208,
};

/* A site in one direction, or a group's limit. Its row is in pages like a subscriber's, and row 0
 * is none. Go writes single words of it in place, while packets count in the others. */
struct parent {
	__u64 above; /* the row of its own parent */
	struct bucket bucket;
	struct clock clock;
	struct counters counters;
	__u64 full_ns; /* when a packet last found it without credit */
	struct queue queue;
	struct ration ration;
	struct count handed_back; /* of what its counters have as dropped */
	/* Only a group has these. */
	struct bucket slowed; /* beyond its quota */
	struct quota quota;
	struct clock guard; /* which its members' guards charge */
};

/* Leads from the digest of a name to its row. */
struct parent_entry {
	__u32 row;
	/* Only Go reads these. */
	__u32 pad;
	__u64 tree;       /* the digest of its file and side, or of the group */
	__u64 per_second; /* its rate */
	__u64 began_ns;   /* when its counters were zero */
	__u8 name[PARENT_NAME_BYTES];
};
