/* Token batching. Renews the leases that the fast path spends, after the general path has passed a
 * packet at once. A lease is paid for in advance, and Go takes its size off the bucket's burst. So
 * what passes stays within the same bound as without it. */
#pragma once

#include "flow.h"
#include "odometer.h"

/* A bucket lends only while it stays over half full, so one that holds traffic back lends nothing.
 */
static __always_inline int renew_is_affordable(const struct clock *clock,
					       const struct bucket *bucket, __u64 cost, __u64 now)
{
	return clock->unit == bucket->unit &&
	       clock_debt(READ_ONCE(clock->empty_at) + cost, now) < -(__s64)(bucket->burst / 2);
}

__noinline int renew_cpu(struct lease *lease, struct clock *clock, const struct bucket *bucket,
			 const struct packet *packet)
{
	if (!lease || !clock || !bucket || !packet || !bucket->lease)
		return 0;

	__u64 left = lease_left(lease, bucket), cost = bucket->lease - left;
	__u64 now = packet->now_ns << TICK_BITS;

	if (!cost || left >= packet_cost(packet, bucket, bucket->unit) ||
	    !renew_is_affordable(clock, bucket, cost, now))
		return 0;
	clock_charge(clock, bucket->burst, cost, now);
	lease->ticks = bucket->lease;
	lease->unit = bucket->unit;
	return 0;
}

__noinline int renew_flow(struct flow *flow, const struct bucket *bucket,
			  const struct packet *packet)
{
	if (!flow || !bucket || !packet)
		return 0;

	struct flow_lease *lease = &flow->lease;
	__u64 until = READ_ONCE(lease->until), odometer = READ_ONCE(lease->odometer);
	__u64 now = packet->now_ns << TICK_BITS, cost = 0;

	if (odometer_covers(until - odometer, bucket->flow_lease, packet_charged(packet)))
		return 0;
	if (setup.has_flow_buckets && bucket->unit) {
		__s64 size = odometer_part(bucket->flow_lease, bucket->per_packet);
		__s64 held = odometer_part(until - odometer, bucket->per_packet);

		cost = bucket_cost(bucket->unit, held > size ? size : size - held);
		if (!renew_is_affordable(&flow->clock, bucket, cost, now))
			return 0;
	}
	odometer_note(&lease->passed, odometer - lease->start);
	/* One jiffy late, so that a flow never seems to have been seen before it was. */
	lease->jiffies_began_ns = packet->now_ns - (bpf_jiffies64() - 1) * setup.jiffy_ns;
	if (__sync_bool_compare_and_swap(&lease->until, until, odometer + bucket->flow_lease) &&
	    cost)
		clock_charge(&flow->clock, bucket->burst, cost, now);
	return 0;
}

/* While the target has a queue, the fast path gives up on its first look. The credit is kept. */
static __always_inline void renew_suspend(struct lease *lease, int is_suspended)
{
	lease->unit = is_suspended ? lease->unit | LEASE_SUSPENDED : lease->unit & ~LEASE_SUSPENDED;
}

/* The rule's totals are NULL for a packet of no rule. */
static __always_inline void renew(const struct packet *packet, const struct params *params,
				  struct flow *flow, __u32 slot, struct cpu_totals *rule,
				  struct cpu_totals *total)
{
	int was_held = packet->verdict.dropped || packet->verdict.wait_ns;
	struct shared_bucket *shared;
	struct common *state;

	if (!params->flow.flow_lease)
		return;
	if (setup.qdisc) {
		renew_suspend(&total->lease, packet->verdict.wait_ns &&
						     packet->verdict.limited_by == LEVEL_TARGET);
		flow->lease.policy = was_held ? 0 : policy_tag(params);
		flow->lease.class = packet->verdict.class;
	}
	if (was_held || packet->control || packet->segments > 1)
		return;
	if (!flow_is_spare(flow) && setup.keeps_flows)
		renew_flow(flow, &params->flow, packet);
	if ((state = map_at(&common, 0)))
		renew_cpu(&total->lease, &state->target.clock, &params->target, packet);
	if (rule && setup.has_rules && params->rule.lease && (shared = map_at(&rule_pools, slot)))
		renew_cpu(&rule->lease, &shared->clock, &params->rule, packet);
}
