/* The parents of a packet's rule, its subscriber's site with the sites above that, and its limit's
 * group. chain.h takes the packet through their buckets. This finds them, and does their quotas and
 * their counters. */
#pragma once

#include "count.h"
#include "quota.h"
#include "subscriber.h"

/* From the inside out. Sites and rules are there once for each level. */
enum gate_kind {
	GATE_FLOW,
	GATE_ADDRESS,
	GATE_SITE,
	GATE_RULE = GATE_SITE + MOST_LEVELS,
	GATE_TARGET = GATE_RULE + MOST_LEVELS,
	GATE_GROUP
};

/* Each gate of a chain has its own. `step` counts the parents up from the packet's site or rule. */
static __always_inline __u32 gate_bit(enum gate_kind kind, __u32 step)
{
	return 1 << (kind + step);
}

/* Returns what verdict.limited_by says of a gate. */
static __always_inline __u8 gate_level(enum gate_kind kind, __u32 step)
{
	enum level level = kind == GATE_GROUP    ? LEVEL_GROUP
			   : kind == GATE_TARGET ? LEVEL_TARGET
			   : kind == GATE_RULE   ? LEVEL_RULE
			   : kind == GATE_SITE   ? LEVEL_SITE
						 : LEVEL_FLOW;

	return level | step << LEVEL_BITS;
}

static __always_inline struct parent *parent_at(__u32 row)
{
	void *page = row ? map_at(&parent_pages, row / PAGE_ROWS) : NULL;

	return page ? map_at(page, row % PAGE_ROWS) : NULL;
}

static __always_inline __u32 parent_row(__u64 key)
{
	const struct parent_entry *entry = bpf_map_lookup_elem(&parent_rows, &key);

	return entry ? entry->row : 0;
}

/* Sets the packet's site and group. One that is not in the table limits nothing. */
__noinline int parent_find(struct packet *packet, const struct params *params)
{
	if (!packet || !params)
		return 0;
	if (setup.has_site_tree && params->sites && packet->subscriber)
		packet->site = parent_row(params->sites + subscriber_site(packet));
	if (setup.has_group && params->group)
		packet->group = parent_row(params->group);
	return 0;
}

/* Notes which of the packet's parents are beyond a quota that slows. It can wait in only one HTB
 * class, so it takes that of the slowest. Returns 0 if a quota blocks it. */
__noinline int parent_check_quotas(struct packet *packet, const struct params *params)
{
	if (!packet || !params)
		return 0;
	if (params->is_free)
		return 1;

	__u64 slowest = MAX(params->rule.unit, params->target.unit);
	__u32 slot = setup.has_quotas ? params->parent : 0;

	for (__u32 step = 1; step < setup.rule_levels && slot; step++) {
		const struct params *above = params_at(slot);
		__u32 over = above ? quota_check(&above->rule_quota, packet->now_ns) : OVER_BLOCKS;

		if (over && (over == OVER_BLOCKS || !(above = params_at(slot + setup.slots)))) {
			packet->verdict.limited_by = gate_level(GATE_RULE, step);
			return 0;
		}
		if (over)
			packet->slowed |= gate_bit(GATE_RULE, step);
		if (over && above->rule.unit > slowest) {
			slowest = above->rule.unit;
			packet->classes_from = slot + setup.slots;
		}
		slot = above->parent;
	}

	const struct parent *group = setup.has_group ? parent_at(packet->group) : NULL;
	__u32 over = group ? quota_check(&group->quota, packet->now_ns) : 0;

	if (over == OVER_BLOCKS)
		packet->verdict.limited_by = LEVEL_GROUP;
	else if (over)
		packet->slowed |= gate_bit(GATE_GROUP, 0);
	return over != OVER_BLOCKS;
}

/* Counts the packet at a site or a group, and returns the row above. A guard's packets have been
 * counted by their limiter. */
__noinline __u32 parent_count(const struct packet *packet, __u32 row)
{
	struct parent *parent = parent_at(row);

	if (!packet || !parent || setup.is_guard)
		return 0;
	count_verdict(&parent->counters, packet, 1);
	if (setup.hands_back && packet->verdict.handed_back)
		count_packet(&parent->handed_back, packet, 1);
	return parent->above;
}

/* The same for a rule's parent, which also spends its quota. */
__noinline __u32 parent_count_rule(const struct packet *packet, __u32 slot)
{
	const struct params *params = params_at(slot);
	struct cpu_totals *total = map_at(&rule_totals, slot);
	struct shared_bucket *shared;

	if (!packet || !params || !total)
		return 0;
	count_verdict(&total->counters, packet, 0);
	if (setup.hands_back && packet->verdict.handed_back && (shared = map_at(&rule_pools, slot)))
		count_packet(&shared->handed_back, packet, 1);
	if (setup.has_quotas && packet->spends_quotas)
		quota_spend(&params->rule_quota, packet, setup.prepays_rules);
	return params->parent;
}

/* Call it once the packet has its verdict. */
__noinline int parent_settle(const struct packet *packet, const struct params *params)
{
	if (!packet || !params)
		return 0;

	__u32 slot = params->parent, row = packet->site;
	const struct parent *group;

	for (__u32 step = 1; step < setup.rule_levels && slot; step++)
		slot = parent_count_rule(packet, slot);
	for (__u32 step = 0; setup.has_site_tree && step < MOST_LEVELS && row; step++)
		row = parent_count(packet, row);
	if (!setup.has_group)
		return 0;
	parent_count(packet, packet->group);
	if (packet->spends_quotas && (group = parent_at(packet->group)))
		quota_spend(&group->quota, packet, setup.prepays_group);
	return 0;
}
