//go:build ignore

/* The limiter: one pass over a packet, and its two entry points. */
#include <linux/pkt_cls.h>

#include "count.h"
#include "flow.h"
#include "match.h"
#include "parse.h"

/* Lets later programs on the hook see the packet, which TC_ACT_OK would not. */
#define PASS TC_ACT_UNSPEC
#define DROP TC_ACT_SHOT

/* A stamp further ahead than this is on another clock. */
#define MAX_STAMP_AHEAD_NS (2 * 3600 * 1000 * NS_PER_MS)

char nettb_license[] SEC("license") = "Dual MIT/GPL";

/* Puts these types into the BTF, where bpf2go finds them. Never loaded. */
struct {
	struct class class;
	enum scale scale;
	enum level level;
	enum family family;
	enum field field;
} exported;

static __always_inline struct gate shared_gate(enum level level, const struct bucket *bucket,
					       struct queue *queue, struct lease *lease)
{
	return (struct gate){level, bucket, &queue->clock, queue, lease};
}

/* Leaves the verdict at "dropped" if a map that Go has filled turns out empty. */
static __always_inline void limit(struct __sk_buff *skb, const struct packet *packet, __u64 now_ns,
				  struct verdict *verdict)
{
	struct common *state = map_at(&common, 0);
	struct tally *total = map_at(&totals, 0), *rule_total = NULL;
	void *classes = map_at(&policy, 0);

	verdict->dropped = 1;
	if (!state || !total || !classes)
		return;

	struct flow *found = setup.keeps_flows ? flow_find(&packet->key, state, total) : NULL;
	struct flow *flow = found ? found : &state->spare_flow;
	__u32 slot = match(skb, &packet->key, flow, found != NULL);
	const struct class *class = map_at(classes, slot);
	struct pool *pool = &state->target;
	struct gate gates[GATES] = {};

	if (!class)
		return;
	gates[0] = (struct gate){LEVEL_FLOW, &class->flow, &flow->clock};
	if (setup.has_peers && class->peer.unit)
		gates[1] = shared_gate(LEVEL_FLOW, &class->peer,
				       flow_peer(&packet->key, class, state), NULL);
	if (slot && !(rule_total = map_at(&rule_totals, slot)))
		return;
	if (slot && class->rule.unit) {
		struct pool *rule_pool = map_at(&rule_pools, slot);

		if (!rule_pool)
			return;
		gates[2] = shared_gate(LEVEL_RULE, &class->rule, &rule_pool->queue,
				       &rule_total->lease);
		if (class->rule.share)
			pool = rule_pool;
	}
	gates[3] = shared_gate(LEVEL_TARGET, &class->target, &state->target.queue, &total->lease);

	verdict->dropped = 0;
	if (!admit_control(packet, &state->control, now_ns << TICK_BITS)) {
		admit(skb, packet, gates, class, flow, now_ns, verdict);
		if (!verdict->dropped)
			admit_depart(class, pool, flow, now_ns, verdict);
	}

	count_verdict(&total->counters, packet, verdict, 0);
	if (rule_total)
		count_verdict(&rule_total->counters, packet, verdict, 0);
	if (setup.keeps_flows)
		count_flow(flow, packet, verdict, now_ns);
}

/* TCP paces itself with the same stamp, so the later one stays. */
static __always_inline void hold_until(struct __sk_buff *skb, __u64 departure_ns)
{
	if (skb->tstamp - departure_ns > MAX_STAMP_AHEAD_NS)
		skb->tstamp = departure_ns;
}

SEC("tc")
int nettb(struct __sk_buff *skb)
{
	__u64 now_ns = bpf_ktime_get_ns();
	struct verdict verdict = {};
	struct packet packet = {};

	parse(skb, &packet);
	packet_measure(&packet, skb, skb->len, skb->wire_len);
	limit(skb, &packet, now_ns, &verdict);
	if (setup.observes)
		return PASS;
	if (verdict.dropped)
		return DROP;
	if (setup.waiter == WAITER_HTB)
		skb->priority = verdict.priority;
	if (setup.waiter == WAITER_FQ && verdict.wait_ns)
		hold_until(skb, now_ns + verdict.wait_ns);
	return PASS;
}

/* Never attached: for BPF_PROG_TEST_RUN. Takes the time in tstamp and the packet's full length
 * in cb[0], and gives the wait back in tstamp. */
SEC("tc")
int nettb_simulate(struct __sk_buff *skb)
{
	struct verdict verdict = {};
	struct packet packet = {};

	parse(skb, &packet);
	packet_measure(&packet, skb, skb->cb[0], 0);
	limit(skb, &packet, skb->tstamp, &verdict);
	skb->tstamp = setup.observes ? 0 : verdict.wait_ns;
	return verdict.dropped && !setup.observes ? DROP : PASS;
}
