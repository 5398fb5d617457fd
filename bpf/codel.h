/* CoDel (RFC 8289) for each flow, on the wait that a packet is expected to have. A backlog that has
 * stayed above the target for an interval earns a mark or a drop, and then more, ever closer
 * together. A burst drains before that, and so passes whole. As in COBALT, the count of signals
 * runs down at the same pace while the backlog is short. */
#pragma once

#include "packet.h"

#define CODEL_INTERVAL_NS (100 * NS_PER_MS)
/* After this long with no backlog, the signals start slowly again. */
#define CODEL_MEMORY_NS (10 * CODEL_INTERVAL_NS)
/* A sender that answers signals has done so by now. CoDel alone takes minutes to stop a flood. */
#define CODEL_PATIENCE_NS (5 * CODEL_INTERVAL_NS)

enum codel_answer {
	CODEL_PASS,
	CODEL_SIGNAL,
	CODEL_UNRESPONSIVE
};

/* Puts the next step interval / sqrt(count + 1) ahead, by Heron's method from the last spacing. */
static __always_inline void codel_step(struct codel *codel, __u64 now_ns)
{
	__u64 last = MAX(codel->spacing_ns, 1), steps = codel->count + 1ULL;

	codel->spacing_ns = MIN((last + CODEL_INTERVAL_NS * CODEL_INTERVAL_NS / steps / last) / 2,
				CODEL_INTERVAL_NS);
	codel->next_ns = now_ns + codel->spacing_ns;
}

static __always_inline int codel_is_ignored(const struct codel *codel, __u64 now_ns)
{
	return now_ns > codel->long_since_ns + CODEL_PATIENCE_NS;
}

/* Takes whether the flow's backlog is above the target, and above the most for a flood. */
__noinline enum codel_answer codel_judge(struct codel *codel, int is_long, int is_too_long,
					 __u64 now_ns)
{
	if (!codel)
		return CODEL_PASS;

	enum codel_answer answer = CODEL_PASS;

	if (!is_long) {
		codel->long_since_ns = 0;
		if (!codel->count || now_ns < codel->next_ns)
			return CODEL_PASS;
		codel->count = now_ns < codel->next_ns + CODEL_MEMORY_NS ? codel->count - 1 : 0;
	} else if (!codel->long_since_ns) {
		codel->long_since_ns = now_ns;
	} else if (is_too_long && codel_is_ignored(codel, now_ns)) {
		return CODEL_UNRESPONSIVE;
	} else if (now_ns < codel->next_ns) {
		return CODEL_PASS;
	} else {
		codel->count++;
		answer = CODEL_SIGNAL;
	}
	codel_step(codel, now_ns);
	return answer;
}
