/* Finds the first rule that a packet matches. Each header field is looked up in a sorted table,
 * which gives the set of rules that accept its value; the candidates are in all five sets. */
#pragma once

#include "socket.h"

#define MAX_EDGES (1 << 17)
#define NO_MATCH 0

/* Returns the set at the last edge that is not above the value. */
__noinline int match_field(__u32 table, __u64 high, __u64 low)
{
	const struct edge *found = map_at(&edges, 0);

	if (!found)
		return 0;
	for (__u32 step = MAX_EDGES / 2; step; step /= 2) {
		const struct edge *edge = map_at(&edges, found->index + step);

		if (!edge)
			continue;
		if (edge->table != table ? edge->table < table
		    : edge->high != high ? edge->high < high
					 : edge->low <= low)
			found = edge;
	}
	return found->set;
}

/* Returns the rule's slot if the packet meets its conditions. `cgroup` is socket_cgroup's result.
 */
__noinline int match_conditions(struct __sk_buff *skb, __u64 cgroup, __u32 rule)
{
	const struct condition *condition = map_at(&conditions, rule);

	if (!condition || (skb->mark & condition->mark_mask) != condition->mark)
		return NO_MATCH;
	if (setup.has_cgroups && condition->has_cgroup &&
	    (setup.sockets.word_size ? socket_is_under(cgroup, condition->cgroup_id)
				     : bpf_skb_under_cgroup(skb, &cgroups, rule)) != 1)
		return NO_MATCH;
	return condition->slot;
}

/* Tries up to 64 candidates in order; bit 0 stands for rule `first`. */
__noinline int match_candidates(struct __sk_buff *skb, __u64 cgroup, __u32 first, __u64 bits)
{
	for (int i = 0; i < 64 && bits; i++, bits >>= 1) {
		int slot = bits & 1 ? match_conditions(skb, cgroup, first + i) : NO_MATCH;

		if (slot)
			return slot;
	}
	return NO_MATCH;
}

static __always_inline const struct rule_set *match_set(enum field field, __u32 family, __u64 high,
							__u64 low)
{
	return map_at(&rule_sets, match_field(field * FAMILIES + family, high, low));
}

/* A field that the packet lacks is looked up under FAMILY_NONE; a number, under FAMILY_IPV4. */
__noinline int match_rules(struct __sk_buff *skb, __u64 cgroup, const struct flow_key *key)
{
	if (!key)
		return NO_MATCH;

	const struct rule_set *src = match_set(FIELD_SRC, key->family, bpf_be64_to_cpu(key->src[0]),
					       bpf_be64_to_cpu(key->src[1]));
	const struct rule_set *dst = match_set(FIELD_DST, key->family, bpf_be64_to_cpu(key->dst[0]),
					       bpf_be64_to_cpu(key->dst[1]));
	const struct rule_set *proto = match_set(FIELD_PROTO, !!key->family, 0, key->proto);
	const struct rule_set *sport =
		match_set(FIELD_SPORT, key->has_ports, 0, bpf_ntohs(key->sport));
	const struct rule_set *dport =
		match_set(FIELD_DPORT, key->has_ports, 0, bpf_ntohs(key->dport));

	if (!src || !dst || !proto || !sport || !dport)
		return NO_MATCH;
	for (int i = 0; i < RULE_WORDS; i++) {
		__u64 bits = src->words[i] & dst->words[i] & proto->words[i] & sport->words[i] &
			     dport->words[i];
		int slot = bits ? match_candidates(skb, cgroup, i * 64, bits) : NO_MATCH;

		if (slot)
			return slot;
	}
	return NO_MATCH;
}

/* A flow remembers its rule, in one word with all that the answer depends on: the program's
 * generation, and the mark and cgroup, which can vary within a flow. This is the word less the
 * rule. */
static __always_inline __u64 match_inputs(struct __sk_buff *skb, __u64 cgroup)
{
	__u32 variant = setup.has_marks ? skb->mark : 0;

	if (setup.sockets.word_size)
		variant ^= cgroup ? cgroup_id(cgroup) * 0x9e3779b1 : 0;
	else if (setup.has_cgroups)
		variant ^= bpf_skb_cgroup_id(skb) * 0x9e3779b1;
	return ((__u64)variant << GENERATION_BITS | setup.generation) << SLOT_BITS;
}

static __always_inline __u32 match(struct __sk_buff *skb, const struct flow_key *key,
				   struct flow *flow, int may_remember)
{
	if (!setup.has_rules)
		return NO_MATCH;

	__u64 cgroup = setup.sockets.word_size ? socket_cgroup(skb, key) : 0;
	__u64 inputs = match_inputs(skb, cgroup), slot = READ_ONCE(flow->matched) ^ inputs;

	if (may_remember && slot < (1 << SLOT_BITS))
		return slot;
	slot = (__u32)match_rules(skb, cgroup, key);
	flow->matched = inputs | slot;
	return slot;
}
