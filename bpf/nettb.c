//go:build ignore

/* The limiter: one pass over a packet. */
#include <linux/pkt_cls.h>

#include "admit.h"
#include "arrival.h"
#include "count.h"
#include "depart.h"
#include "fast.h"
#include "flow.h"
#include "handback.h"
#include "match.h"
#include "nat.h"
#include "note.h"
#include "parent.h"
#include "parse.h"
#include "plan.h"
#include "quota.h"
#include "renew.h"

/* Lets later programs on the hook see the packet, which TC_ACT_OK would not. */
#define PASS TC_ACT_UNSPEC
#define DROP TC_ACT_SHOT

char nettb_license[] SEC("license") = "Dual MIT/GPL";

static __always_inline void decide(struct packet *packet, const struct params *params,
				   struct flow *flow, __u32 slot)
{
	struct common *state;

	if (setup.has_parents)
		parent_find(packet, params);
	if (unlikely(packet->control) && (state = map_at(&common, 0)) &&
	    admit_control(packet, &state->control)) {
		packet->verdict.dropped = 0;
		return;
	}
	if (setup.deferred_rules)
		defer_round(packet->now_ns << TICK_BITS);
	packet->slot = slot;
	if (setup.subscriber_side && !params->has_plans)
		packet->subscriber = 0;

	const struct params *left = setup.has_quotas ? quota_params(params, packet) : params;

	if (setup.has_parents && !parent_check_quotas(packet, left))
		left = NULL;
	if (left && setup.subscriber_side)
		left = plan_params(left, packet);
	if (left && setup.shares)
		share_descend(packet, left);
	if (left)
		admit(packet, left, flow);
	if (setup.subscriber_side)
		plan_settle(packet, params);
	/* What arrives has crossed the line, even if it is dropped here. */
	if ((setup.has_quotas || setup.has_group) && !params->is_free)
		packet->spends_quotas =
			!packet->verdict.dropped || setup.observes || setup.is_download;
	if (setup.has_quotas && packet->spends_quotas) {
		quota_spend(&params->rule_quota, packet, setup.prepays_rules);
		quota_spend(&params->target_quota, packet, setup.prepays_target);
	}
}

/* Counts a packet that has its verdict, renews its leases, and lets go of its flow's entry. */
__noinline int settle(struct __sk_buff *skb, struct packet *packet, const struct params *params,
		      struct flow *flow, __u32 slot)
{
	struct cpu_totals *total = map_at(&totals, 0), *rule_total = NULL;

	if (!packet || !flow || !total)
		return 0;
	count_verdict(&total->counters, packet, 0);
	if (slot && setup.has_rules && (rule_total = map_at(&rule_totals, slot)))
		count_verdict(&rule_total->counters, packet, 0);
	if (setup.keeps_flows)
		count_flow(flow, packet);
	if (setup.hands_back)
		handback_count(skb, packet, flow, slot);
	if (setup.has_parents)
		parent_settle(packet, params);
	if (params && setup.has_leases)
		renew(packet, params, flow, slot, rule_total, total);
	if (!flow_is_spare(flow))
		entry_release(&flow->entry);
	return 0;
}

/* The verdict starts as "dropped", so no path that gives up lets a packet through. */
static __always_inline void limit(struct __sk_buff *skb, struct packet *packet)
{
	struct flow *flow = setup.keeps_flows ? flow_hold(packet) : flow_spare(0);

	packet->verdict.dropped = 1;
	if (!flow)
		return;
	if (setup.nat.reply_source)
		nat_find(skb, packet, flow);
	if (setup.subscriber_side)
		subscriber_find(packet, flow);

	__u32 slot = match(skb, packet, flow, !flow_is_spare(flow));
	const struct params *params = params_at(slot);

	if (setup.has_rules && flow_is_spare(flow) && !(flow = flow_spare(slot)))
		return;
	if (setup.has_flow_buckets && unlikely(!flow->seen_ns))
		flow_inherit(flow, params, slot, packet->now_ns);
	if (setup.has_parents)
		flow_find_finishes(packet, flow);
	if (params)
		decide(packet, params, flow, slot);
	settle(skb, packet, params, flow, slot);
}

/* A simulation, which is never attached, takes the time in tstamp and gives the wait back there. */
static __always_inline int general_path(struct __sk_buff *skb)
{
	struct packet *packet = map_at(&own_packet, 0);

	if (!packet)
		return DROP;
	*packet = (struct packet){.now_ns = setup.simulates ? skb->tstamp : bpf_ktime_get_ns()};
	parse(skb, packet);

	__u32 stray = setup.link_header ? 0 : packet->stray, length = packet_length(skb) - stray;

	packet_measure(packet, skb, length, setup.simulates || stray ? 0 : skb->wire_len);
	packet_add_overhead(packet, skb, length);
	packet_read_macs(packet, skb);
	arrival_find(skb, packet);
	if (setup.qdisc && setup.at_ingress)
		packet->cannot_wait = note_says(skb, NOTE_NO_QUEUE);
	if (handback_may_stall() && packet->segments > 1)
		packet->would_stall = handback_would_stall(skb);
	limit(skb, packet);
	if (setup.simulates)
		skb->tstamp = setup.observes ? 0 : packet->verdict.wait_ns;
	if (packet->verdict.dropped && !setup.observes)
		return DROP;
	if (setup.meets_decrypted)
		ipsec_earn(skb, packet);
	if (!setup.simulates && !setup.observes)
		depart(skb, packet);
	return PASS;
}

SEC("tc")
int nettb(struct __sk_buff *skb)
{
	if (setup.at_ingress && note_says(skb, NOTE_RETURNED))
		return PASS;
	if (ipsec_was_charged(skb)) {
		if (setup.qdisc == QDISC_HTB && !setup.observes)
			note_class(skb, 0); /* or its class would charge it again */
		return PASS;
	}
	if (unlikely(!setup.has_leases || setup.subscriber_side || !fast_pass(skb)))
		return general_path(skb);
	if (setup.simulates)
		skb->tstamp = 0;
	return PASS;
}

#ifndef PLAIN
/* Runs on the ingress hook of each interface that a rule's `from` names. */
SEC("tc")
int nettb_tag(struct __sk_buff *skb)
{
	arrival_note(skb);
	return PASS;
}

/* Puts these types into the BTF, where bpf2go finds them. Never loaded. */
struct {
	struct params params;
	enum scale scale;
	enum table_scale table_scale;
	enum level level;
	enum per per;
	enum family family;
	enum field field;
	enum over over;
	enum quota_scale quota_scale;
	struct subscriber subscriber;
	enum plan_flag plan_flag;
	enum subscriber_scale subscriber_scale;
	struct parent parent;
	enum parent_scale parent_scale;
} exported;
#endif
