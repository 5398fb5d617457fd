/* The fixed and the sliding window, over a usage that may live in any map value. A packet only adds
 * to the total, and turning the window takes nothing from what others add, so neither needs a lock.
 * The first packet after a window's end turns it. maps.QuotaCount reads a usage in the same way. */
#pragma once

#include "maps.h"

#define NS_PER_S (1000 * NS_PER_MS)
#define DAY_S (24 * 3600)
/* A month, and the days by which a guess at today's entry may be short. */
#define DAYS_TO_SEARCH 36
/* The mean year. In any zone, each New Year is within three days of a multiple of it. */
#define YEAR_S 31556952ULL

/* A simulation has one clock, which the calendar's offset turns into any date. */
static __always_inline __s64 window_now(const struct window *window, __u64 simulated_ns)
{
	if (window->kind != WINDOW_CALENDAR)
		return setup.simulates ? simulated_ns : bpf_ktime_get_boot_ns();

	const struct calendar *local = map_at(&calendar, 0);

	return (setup.simulates ? simulated_ns : bpf_ktime_get_tai_ns()) +
	       (local ? local->wall_offset_ns : 0);
}

/* Returns when a day starts, if that is after now and starts this window too; otherwise 0. */
__noinline __u64 window_start_at(__u64 index, __u32 resets, __u64 now_s)
{
	const struct calendar *local = map_at(&calendar, 0);

	if (!local || index >= CALENDAR_DAYS)
		return 0;

	struct day day = local->days[index];

	return day.starts > now_s && (day.resets & resets) == resets ? day.starts : 0;
}

/* Returns when the first day after a time starts that has these bits, or 0 outside the calendar. */
__noinline __u64 window_start_after(__u32 resets, __u64 after_s)
{
	const struct calendar *local = map_at(&calendar, 0);

	if (!local || after_s < local->days[0].starts)
		return 0;

	__u64 today = (after_s - local->days[0].starts) / DAY_S;

	for (int i = 0; i < DAYS_TO_SEARCH; i++) {
		__u64 starts = window_start_at(today + i - 1, resets, after_s);

		if (starts)
			return starts;
	}
	return 0;
}

/* Returns when the window that holds now ends. Outside the calendar that is one period later. */
static __always_inline __s64 window_next(const struct window *window, __s64 now_ns)
{
	__u64 starts = window_start_after(window->resets, (__u64)now_ns / NS_PER_S);

	/* A year has the bits of a month, so go on from the next month to the first January. */
	if (starts && window->step_ns > YEAR_S * NS_PER_S) {
		__u64 new_year = (starts - 7 * DAY_S + YEAR_S) / YEAR_S * YEAR_S;

		starts = window_start_after(window->resets, new_year - 7 * DAY_S);
	}
	return starts ? starts * NS_PER_S : now_ns + window->step_ns;
}

/* The use of the window that is left is kept in the base, as the wall clock may be wrong and return
 * to it. A clock that goes back frees nothing, and nor does one that jumps ahead to where it was.
 */
static __always_inline void window_turn_calendar(const struct window *window, struct usage *usage,
						 __s64 ended_ns, __s64 now_ns)
{
	__u64 total = READ_ONCE(usage->total), before = READ_ONCE(usage->base);
	__u64 used = total - before, leaves = used, starts_with = 0;
	__s64 ends_ns = window_next(window, now_ns);

	if (!__sync_bool_compare_and_swap(&usage->ends_ns, ended_ns, ends_ns))
		return;
	if (now_ns < ended_ns) {
		starts_with = ends_ns == usage->left_ns ? used + before : used;
	} else if (ends_ns == usage->left_ns) {
		starts_with =
			ends_ns - ended_ns > (__s64)window->step_ns ? used : MIN(before, used);
		leaves = used - starts_with;
	}
	usage->left_ns = ended_ns;

	/* In this order, another CPU never finds less than the new window starts with. */
	__s64 growth = leaves + starts_with - total;

	if (growth > 0)
		__sync_fetch_and_add(&usage->total, growth);
	usage->base = leaves;
	if (growth < 0)
		__sync_fetch_and_add(&usage->total, growth);
}

/* Of the CPUs that find the window over, one wins the swap. Until it has moved the base, the others
 * see the old use, so a race never lets more through. */
__noinline int window_turn(const struct window *window, struct usage *usage, struct ring *ring,
			   __s64 ended_ns, __s64 now_ns)
{
	if (!window || !usage)
		return 0;
	if (window->kind == WINDOW_CALENDAR) {
		window_turn_calendar(window, usage, ended_ns, now_ns);
		return 0;
	}

	__u64 total = READ_ONCE(usage->total), turns = (now_ns - ended_ns) / window->step_ns + 1;

	if (!__sync_bool_compare_and_swap(&usage->ends_ns, ended_ns,
					  ended_ns + turns * window->step_ns))
		return 0;
	if (window->kind != WINDOW_SLIDING || !ring) {
		usage->base = total;
		return 0;
	}
	for (int i = 0; i < RING_STEPS && i < turns; i++)
		ring->totals[++ring->newest % RING_STEPS] = total;
	usage->base = ring->totals[(ring->newest + 1) % RING_STEPS];
	return 0;
}

/* Returns what has been spent and has not come back. Only a sliding window needs a ring. */
__noinline __u64 window_used(const struct window *window, struct usage *usage, struct ring *ring,
			     __u64 simulated_ns)
{
	if (!window || !usage)
		return 0;

	__s64 ends_ns = READ_ONCE(usage->ends_ns), now_ns = window_now(window, simulated_ns);

	if (now_ns >= ends_ns ||
	    (window->kind == WINDOW_CALENDAR && ends_ns - now_ns > (__s64)window->step_ns))
		window_turn(window, usage, ring, ends_ns, now_ns);

	__u64 base = READ_ONCE(usage->base);

	return MAX((__s64)(READ_ONCE(usage->total) - base), 0);
}

static __always_inline void window_spend(struct usage *usage, __u64 amount)
{
	__sync_fetch_and_add(&usage->total, amount);
}
