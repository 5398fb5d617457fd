/* The fast path, on tokens that were taken in batches, called leases. An ordinary packet that the
 * leases of its flow, its rule and the target all cover is counted and passed with no look at the
 * time or at a bucket's clock. For any other, this changes nothing. Every instruction here shows in
 * the packet rate: see `make bench ARGS=speed`. */
#pragma once

#include "arrival.h"
#include "flow.h"
#include "match.h"
#include "note.h"
#include "odometer.h"
#include "parse.h"

/* Up to this length, a packet's cost takes one multiplication. */
#define FAST_MAX_BYTES 0xffff

/* Returns what would be left of a CPU's lease after the packet, which is negative if it falls
 * short. */
static __always_inline __s64 fast_left(const struct lease *lease, const struct bucket *bucket,
				       __u64 bytes)
{
	__u64 unit = bucket->unit, ticks = lease->ticks;

	if (!unit)
		return ticks;
	if (lease->unit != unit || ticks > bucket->lease)
		return -1;
	return ticks - ((bucket->per_packet ? unit : unit * bytes) >> UNIT_BITS);
}

static __always_inline void fast_spend(struct cpu_totals *totals, __s64 left, __u64 length)
{
	totals->lease.ticks = left;
	totals->counters.passed.packets++;
	totals->counters.passed.bytes += length;
}

/* Spends the flow's lease and counts the packet, with one swap. That fails if the entry has become
 * another flow's since the odometer was read, so the id is checked after that. arm64 keeps two
 * loads in order only if the address of the second depends on the first. */
static __always_inline int fast_spend_flow(struct __sk_buff *skb, struct flow *flow, __u64 id,
					   const struct params *params, __u64 length, __u64 bytes)
{
	struct flow_lease *lease = &flow->lease;
	__u64 reading = READ_ONCE(lease->odometer), zero = reading;

	asm volatile("%0 &= 0" : "+r"(zero));
	if (unlikely(READ_ONCE(((struct entry *)((void *)flow + zero))->id) != id ||
		     !odometer_covers(READ_ONCE(lease->until) - reading, params->flow.flow_lease,
				      bytes)))
		return 0;
	if (setup.qdisc) {
		if (lease->policy != policy_tag(params))
			return 0;
		if (setup.qdisc == QDISC_HTB && !setup.observes)
			note_class(skb, lease->class);
	}
	if (unlikely(__sync_val_compare_and_swap(&lease->odometer, reading,
						 reading + odometer_of(1, length)) != reading))
		return 0;
	/* The odometer counts frames, so a line's overhead comes off the lease's other end. */
	if (setup.line.framing)
		__sync_fetch_and_add(&lease->until, length - bytes);
	return 1;
}

static __always_inline void fast_note_time(struct __sk_buff *skb, struct flow *flow)
{
	if (setup.simulates)
		flow->seen_ns = skb->tstamp;
	else
		flow->seen_ns = bpf_jiffies64() * setup.jiffy_ns + flow->lease.jiffies_began_ns;
}

/* Returns whether the packet has passed. */
static __always_inline int fast_pass(struct __sk_buff *skb)
{
	struct cpu_totals *total = map_at(&totals, 0), *rule = NULL;
	struct packet packet = {};
	struct flow *flow = NULL;
	__u64 id = 0, slot = NO_MATCH;
	__s64 rule_left = 0;

	if (unlikely(!total || skb->gso_size))
		return 0;
	if (setup.qdisc && total->lease.unit & LEASE_SUSPENDED)
		return 0;
	if (setup.keeps_flows) {
		if (unlikely(!parse_plain(skb, &packet, &id)))
			return 0;
		if (unlikely(!(flow = table_find(&flows, TABLE_FLOWS, id))))
			return 0;
	}
	if (setup.has_rules) {
		if (!flow || setup.sockets.word_size)
			return 0;
		packet_read_macs(&packet, skb);
		arrival_find(skb, &packet);
		slot = READ_ONCE(flow->matched) ^ match_inputs(skb, &packet, 0);
		if (slot >> SLOT_BITS || (slot && !(rule = map_at(&rule_totals, slot))))
			return 0;
	}

	const struct params *params = params_at(slot);
	__u64 length = packet_length(skb);
	__u64 bytes = setup.line.framing ? overhead_of_one(length - setup.link_header) : length;

	if (unlikely(!params || length > FAST_MAX_BYTES))
		return 0;

	__s64 left = fast_left(&total->lease, &params->target, bytes);

	if (unlikely(left < 0) ||
	    (rule && (rule_left = fast_left(&rule->lease, &params->rule, bytes)) < 0))
		return 0;
	if (flow ? !fast_spend_flow(skb, flow, id, params, length, bytes)
		 : !params->flow.flow_lease)
		return 0;
	fast_spend(total, left, length);
	if (rule)
		fast_spend(rule, rule_left, length);
	if (flow)
		fast_note_time(skb, flow);
	return 1;
}
