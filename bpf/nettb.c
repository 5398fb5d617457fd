//go:build ignore

/* The limiter: one pass over a packet, and its two entry points. */
#include <linux/pkt_cls.h>

#include "admit.h"
#include "count.h"
#include "depart.h"
#include "flow.h"
#include "match.h"
#include "parse.h"

/* Lets later programs on the hook see the packet, which TC_ACT_OK would not. */
#define PASS TC_ACT_UNSPEC
#define DROP TC_ACT_SHOT

char nettb_license[] SEC("license") = "Dual MIT/GPL";

/* Puts these types into the BTF, where bpf2go finds them. Never loaded. */
struct {
	struct terms terms;
	enum scale scale;
	enum level level;
	enum family family;
	enum field field;
} exported;

static __always_inline void decide(struct packet *packet, const struct terms *terms,
				   struct flow *flow, struct common *state, struct tally *total,
				   __u32 slot)
{
	struct queue *address = &state->spare_address;
	struct pool *pool = &state->target;

	if (admit_control(packet, &state->control)) {
		packet->verdict.dropped = 0;
		return;
	}
	if (admit_at_once(packet, terms, flow, &pool->queue, &total->lease)) {
		packet->verdict.dropped = 0;
	} else {
		if (setup.has_addresses && terms->address.unit)
			address = flow_address(&packet->key, terms, state);
		if (setup.has_rules && terms->rule.unit && !(pool = map_at(&rule_pools, slot)))
			return;
		packet->in_force_ns = terms->in_force_ns;
		admit(packet, terms, flow, address, &pool->queue);
	}
	if (setup.waiter && !packet->verdict.dropped)
		depart_plan(packet, terms, terms->rule.share ? pool : &state->target, flow);
}

/* The verdict starts as "dropped", so no path that gives up lets a packet through. */
static __always_inline void limit(struct __sk_buff *skb, struct packet *packet)
{
	struct common *state = map_at(&common, 0);
	struct tally *total = map_at(&totals, 0), *rule_total;
	void *all_terms = map_at(&policy, 0);

	packet->verdict.dropped = 1;
	if (!state || !total || !all_terms)
		return;

	struct flow *found = setup.keeps_flows ? flow_find(&packet->key, state, total) : NULL;
	struct flow *flow = found ? found : &state->spare_flow;
	__u32 slot = match(skb, &packet->key, flow, found != NULL);
	const struct terms *terms = map_at(all_terms, slot);

	if (terms)
		decide(packet, terms, flow, state, total, slot);
	count_verdict(&total->counters, packet, 0);
	if (slot && (rule_total = map_at(&rule_totals, slot)))
		count_verdict(&rule_total->counters, packet, 0);
	if (setup.keeps_flows)
		count_flow(flow, packet);
}

SEC("tc")
int nettb(struct __sk_buff *skb)
{
	struct packet packet = {.now_ns = bpf_ktime_get_ns()};

	parse(skb, &packet);
	packet_measure(&packet, skb, skb->len, skb->wire_len);
	packet_add_overhead(&packet, skb, skb->len);
	limit(skb, &packet);
	if (setup.observes)
		return PASS;
	if (packet.verdict.dropped)
		return DROP;
	depart(skb, &packet);
	return PASS;
}

/* Never attached: for BPF_PROG_TEST_RUN. Takes the time in tstamp and the packet's full length
 * in cb[0], and gives the wait back in tstamp. */
SEC("tc")
int nettb_simulate(struct __sk_buff *skb)
{
	struct packet packet = {.now_ns = skb->tstamp};

	parse(skb, &packet);
	packet_measure(&packet, skb, skb->cb[0], 0);
	packet_add_overhead(&packet, skb, skb->cb[0]);
	limit(skb, &packet);
	skb->tstamp = setup.observes ? 0 : packet.verdict.wait_ns;
	return packet.verdict.dropped && !setup.observes ? DROP : PASS;
}
