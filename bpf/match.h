/* Bit-vector classification (Lakshman and Stiliadis) finds the first rule that a packet matches.
 * Each header field is looked up in a sorted table, which gives the set of rules that accept its
 * value; the candidates are in all the sets. */
#pragma once

#include "packet.h"
#include "socket.h"
#include "subscriber.h"
#include "window.h"

#define MAX_EDGES (1 << 18)
#define NO_MATCH 0
#define WEEK_S (7 * DAY_S)
/* In the table after those of the fields, an edge's `set` is the seconds that lead from UTC to the
 * local time since a Monday. It has an edge for each change of summer time. */
#define CLOCK_TABLE (FIELDS * FAMILIES)

/* From the clock that the program reads to UTC. */
const volatile __s64 wall_offset_ns;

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

/* Keeps the candidates that accept a field's value. A field that the packet lacks is looked up
 * under FAMILY_NONE, and a number under FAMILY_IPV4. */
__noinline int match_narrow(struct rule_set *candidates, __u32 table, __u64 high, __u64 low)
{
	const struct rule_set *set = map_at(&rule_sets, match_field(table, high, low));

	for (int i = 0; candidates && i < RULE_WORDS; i++)
		candidates->words[i] &= set ? set->words[i] : 0;
	return 0;
}

static __always_inline void match_number(struct rule_set *candidates, enum field field,
					 int is_there, __u64 number)
{
	match_narrow(candidates, field * FAMILIES + is_there, 0, number);
}

/* An address has a second value if NAT changes it, and a rule may name either. */
__noinline int match_address(struct rule_set *candidates, enum field field,
			     const struct flow_key *key, __u64 inside)
{
	if (!candidates || !key)
		return 0;

	const __u64 *words = field == FIELD_SRC ? key->src : key->dst;
	__u32 table = field * FAMILIES + key->family;
	const struct rule_set *set =
		map_at(&rule_sets,
		       match_field(table, bpf_be64_to_cpu(words[0]), bpf_be64_to_cpu(words[1])));
	const struct rule_set *other = set;

	if (inside)
		other = map_at(&rule_sets, match_field(table, bpf_be64_to_cpu(inside), 0));
	for (int i = 0; i < RULE_WORDS; i++)
		candidates->words[i] &= set && other ? set->words[i] | other->words[i] : 0;
	return 0;
}

/* Returns the seconds since 1970. This clock goes on through a suspend. */
static __always_inline __u64 match_second(struct __sk_buff *skb)
{
	return ((setup.simulates ? skb->tstamp : bpf_ktime_get_tai_ns()) + wall_offset_ns) /
	       NS_PER_S;
}

__noinline int match_time(struct rule_set *candidates, __u64 second)
{
	match_number(candidates, FIELD_WHEN, 1,
		     (second + (__u32)match_field(CLOCK_TABLE, 0, second)) % WEEK_S);
	return 0;
}

/* `socket` is socket_taking's result. */
__noinline int match_rules(struct __sk_buff *skb, __u64 socket, const struct packet *packet)
{
	struct rule_set candidates;

	if (!packet)
		return NO_MATCH;

	const struct flow_key *key = &packet->key;

	__builtin_memset(&candidates, 0xff, sizeof(candidates));
	match_address(&candidates, FIELD_SRC, key, setup.at_ingress ? 0 : packet->inside);
	match_address(&candidates, FIELD_DST, key, setup.at_ingress ? packet->inside : 0);
	match_number(&candidates, FIELD_PROTO, !!key->family, key->proto);
	match_number(&candidates, FIELD_SPORT, key->has_ports, bpf_ntohs(key->sport));
	match_number(&candidates, FIELD_DPORT, key->has_ports, bpf_ntohs(key->dport));
	if (setup.has_dscps)
		match_number(&candidates, FIELD_DSCP, !!key->family, packet->dscp);
	if (setup.has_macs) {
		match_number(&candidates, FIELD_SRC_MAC, 1, packet->src_mac);
		match_number(&candidates, FIELD_DST_MAC, 1, packet->dst_mac);
	}
	if (setup.has_tags)
		match_number(&candidates, FIELD_TAG, 1, packet->tag);
	if (setup.has_sites)
		match_number(&candidates, FIELD_SITE, 1, subscriber_site(packet));
	if (setup.has_users)
		match_number(&candidates, FIELD_USER, 1, socket_user(skb, socket));
	if (setup.has_times)
		match_time(&candidates, match_second(skb));

	__u64 cgroup = socket_cgroup(socket);

	for (int i = 0; i < RULE_WORDS; i++) {
		__u64 bits = candidates.words[i];
		int slot = bits ? match_candidates(skb, cgroup, i * 64, bits) : NO_MATCH;

		if (slot)
			return slot;
	}
	return NO_MATCH;
}

/* Mixes a further input into a digest. The secret seed keeps a sender from choosing a collision. */
static __always_inline __u32 match_mix(__u32 digest, __u64 input)
{
	return (digest * (flow_seeds[0] | 1) + input * (flow_seeds[1] | 1)) >> 32;
}

/* A flow remembers its rule, in one word with all that the answer depends on: the program's
 * generation, and a digest of what can vary within a flow. This is the word less the rule. */
static __always_inline __u64 match_inputs(struct __sk_buff *skb, const struct packet *packet,
					  __u64 socket)
{
	__u32 variant = setup.has_marks ? skb->mark : 0;
	__u64 cgroup = socket_cgroup(socket);

	if (setup.has_dscps)
		variant = match_mix(variant, packet->dscp);
	if (setup.has_tags)
		variant = match_mix(variant, packet->tag);
	if (setup.has_macs)
		variant = match_mix(match_mix(variant, packet->src_mac), packet->dst_mac);
	if (setup.has_sites)
		variant = match_mix(variant, subscriber_site(packet));
	if (setup.has_users)
		variant = match_mix(variant, socket_user(skb, socket));
	if (setup.has_times)
		variant = match_mix(variant, match_second(skb)); /* a new match each second */
	if (setup.sockets.word_size)
		variant ^= cgroup ? cgroup_id(cgroup) * GOLDEN_32 : 0;
	else if (setup.has_cgroups)
		variant ^= bpf_skb_cgroup_id(skb) * GOLDEN_32;
	return ((__u64)variant << GENERATION_BITS | setup.generation) << SLOT_BITS;
}

static __always_inline __u32 match(struct __sk_buff *skb, const struct packet *packet,
				   struct flow *flow, int may_remember)
{
	if (!setup.has_rules)
		return NO_MATCH;

	__u64 socket = setup.sockets.word_size ? socket_taking(skb, &packet->key) : 0;
	__u64 inputs = match_inputs(skb, packet, socket), slot = READ_ONCE(flow->matched) ^ inputs;

	if (may_remember && slot < (1 << SLOT_BITS))
		return slot;
	slot = (__u32)match_rules(skb, socket, packet);
	flow->matched = inputs | slot;
	return slot;
}
