/* The quotas of a packet's rule and of the target, each a window counter, called a meter. A packet
 * passes while any of the amount is left, so CPUs that race overdraw it by one packet each.
 *
 * A sandbox's limiter and its guard spend the same meter. The limiter prepays what it passes, so
 * the guard spends, and blocks, only what has got around the limiter. */
#pragma once

#include "packet.h"
#include "window.h"

/* Linux 6.1 takes no key from a function's argument, so it is copied. */
static __always_inline struct meter *quota_meter(const struct quota *quota)
{
	__u64 key = quota->meter;

	return bpf_map_lookup_elem(&meters, &key);
}

/* Returns the quota's enum over if it is used up, or if its meter is missing. */
__noinline __u32 quota_check(const struct quota *quota, __u64 now_ns)
{
	if (!quota || !quota->amount)
		return 0;

	struct meter *meter = quota_meter(quota);

	if (meter &&
	    window_used(&meter->window, &meter->usage, &meter->ring, now_ns) < quota->amount)
		return 0;
	if (setup.is_guard && meter && quota->over == OVER_BLOCKS && READ_ONCE(meter->prepaid) > 0)
		return 0;
	return quota->over;
}

/* Returns a sum of enum over. */
__noinline __u32 quota_over(const struct params *params, struct packet *packet)
{
	if (!params || !packet)
		return OVER_BLOCKS;

	__u32 by_rule = quota_check(&params->rule_quota, packet->now_ns);
	__u32 over = by_rule | quota_check(&params->target_quota, packet->now_ns);

	if (over & OVER_BLOCKS)
		packet->verdict.limited_by = by_rule & OVER_BLOCKS ? LEVEL_RULE : LEVEL_TARGET;
	return over;
}

/* Returns the parameters that the quotas leave a packet, or NULL if they block it. Beyond a quota
 * that slows, these are the slot's usual parameters with a slower bucket in the place of its
 * owner's. */
static __always_inline const struct params *quota_params(const struct params *params,
							 struct packet *packet)
{
	__u32 over = quota_over(params, packet);

	return over & OVER_BLOCKS ? NULL : params_at(packet->slot + over * setup.slots);
}

/* Takes a cost from what is prepaid, and returns the rest. */
static __always_inline __s64 quota_redeem(struct meter *meter, __s64 cost)
{
	__s64 prepaid = __sync_fetch_and_add(&meter->prepaid, -cost);
	__s64 unpaid = cost - MIN(MAX(prepaid, 0), cost);

	if (unpaid)
		__sync_fetch_and_add(&meter->prepaid, unpaid);
	return unpaid;
}

__noinline int quota_spend(const struct quota *quota, const struct packet *packet, int prepays)
{
	if (!quota || !packet || !quota->amount)
		return 0;

	struct meter *meter = quota_meter(quota);
	__s64 cost = quota->per_packet ? packet->segments : packet->bytes;

	if (!meter)
		return 0;
	if (prepays)
		__sync_fetch_and_add(&meter->prepaid, cost);
	if (setup.is_guard)
		cost = quota_redeem(meter, cost);
	window_spend(&meter->usage, cost);
	__sync_fetch_and_add(setup.is_download ? &meter->ever_arrived : &meter->ever_left, cost);
	return 0;
}
