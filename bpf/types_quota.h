/* Quotas, and what they have used. */
#pragma once

#include "types.h"

enum quota_scale {
	RING_STEPS = 32,
	CALENDAR_DAYS = 8192,
	MOST_METERS = 16384,
	METER_NAME_BYTES = 176,
};

/* What a packet meets beyond a quota. A slot has parameters for each sum of the first two. */
enum over {
	OVER_RULE_SLOWS = 1,
	OVER_TARGET_SLOWS = 2,
	OVER_BLOCKS = 4
};

/* The quota of a rule or of the target. One with no amount is off. */
struct quota {
	__u64 amount;
	__u64 meter; /* the key of its entry in `meters` */
	__u32 per_packet;
	__u32 over; /* an enum over, or 0 if it only counts */
};

enum window_kind {
	WINDOW_FIXED,
	WINDOW_SLIDING,
	WINDOW_CALENDAR
};

/* When use comes back. */
struct window {
	/* From one turn to the next. For the calendar, the longest that this can be. */
	__u64 step_ns;
	enum window_kind kind;
	__u32 resets; /* the bits that a day has set if the window starts there */
};

/* What a quota has used is total - base. Its times are the wall clock's for the calendar, and
 * otherwise count from boot, any suspend included. */
struct usage {
	__u64 total;
	__u64 base; /* for the calendar, what was used in the window that was left */
	__s64 ends_ns;
	__s64 left_ns; /* the end of the calendar's window that was left last */
};

/* What a sliding window needs beside its usage: the total at the start of each recent step. */
struct ring {
	__u64 newest;
	__u64 totals[RING_STEPS];
};

/* An entry of the table that all limits share, so that it outlives each of them. */
struct meter {
	struct window window;
	struct usage usage;
	struct ring ring;
	/* Only Go reads these. */
	__s64 period_ns, lost_ns;
	__u8 name[METER_NAME_BYTES]; /* cut short if need be */
	/* The rest was once the end of the name, so the layout is the same, and starts as zeros. */
	__u64 is_partial;              /* 1 until Go has added what was saved before a reboot */
	__u64 ever_left, ever_arrived; /* all that was spent in each direction, in any window */
	/* What a sandbox's limiter has spent on packets that its guard has not met yet. */
	__s64 prepaid;
};

struct day {
	__u32 starts; /* in seconds since 1970 */
	__u32 resets;
};

/* The local calendar, as Go has worked it out. */
struct calendar {
	__s64 wall_offset_ns; /* from the clock that the program reads to the wall clock */
	__u64 save_errno;     /* of the last attempt to save the meters; only Go reads it */
	struct day days[CALENDAR_DAYS];
};
