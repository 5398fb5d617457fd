/* The chain of gates that a packet meets, each of them the parent of the one before. It is walked
 * twice, to examine and then to charge. What the gates find is summed up on the way, so the length
 * of the chain costs no memory. */
#pragma once

#include "defer.h"
#include "gate.h"
#include "ration.h"

/* What some gates have found together. */
struct findings {
	__u64 wait;  /* at the slowest gate */
	__u64 held;  /* at the slowest of those that HTB has no class for */
	__u16 found; /* a set of enum finding */
	/* A flow that has a queue to itself is judged there only if that is the slowest. */
	__u16 found_alone;
	__u8 slowest, full_at, long_at; /* as verdict.limited_by */
};

struct walk {
	struct outcome at;
	struct findings all, unskipped; /* the second leaves out what a sparse packet can skip */
	__u16 found_anywhere;
	__u16 in_debt, skippable; /* sets of gate_bit */
	__u8 pays_later;
};

enum walk_purpose {
	TO_EXAMINE,
	TO_CHARGE
};

/* A packet that cannot wait has no backlog, so for it the whole queue is a policer's burst. */
__noinline int findings_add(struct findings *sum, const struct outcome *at,
			    const struct packet *packet)
{
	if (!sum || !at || !packet)
		return 0;

	__u32 own = setup.at_ingress && packet->cannot_wait ? at->found & IS_FULL : at->found;

	if (at->wait > sum->wait) {
		sum->wait = at->wait;
		sum->slowest = at->level;
		sum->found_alone = 0;
	}
	if (!gate_has_class(at->kind))
		sum->held = MAX(sum->held, at->wait);
	if (own & IS_ALONE) {
		sum->found_alone |= at->wait == sum->wait ? own : 0;
		own &= IS_FULL;
	}
	if (!sum->full_at && own & (IS_FULL | IS_OVER_PART))
		sum->full_at = at->level;
	if (!sum->long_at && own & IS_LONG)
		sum->long_at = at->level;
	sum->found |= own;
	return 0;
}

/* A phantom queue drops those who hold too much of it, but for what would have skipped it. */
static __always_inline void chain_make_phantom(struct outcome *at)
{
	__u32 kept = (at->found & (HAS_QUEUE | MUST_QUEUE)) == HAS_QUEUE ? HAS_QUEUE
									 : IS_FULL | IS_OVER_PART;

	at->found &= kept | HAS_DEBT;
	at->wait = 0;
}

static __always_inline __u32 chain_examine(struct walk *walk, enum gate_kind kind,
					   const struct packet *packet, const struct params *params,
					   struct flow *flow)
{
	struct outcome *at = &walk->at;
	__u64 inner_wait = at->wait;
	__u32 above = gate_examine(at, packet, params, flow);

	if (!gate_has_queue(kind)) {
		walk->all.full_at = at->found ? at->level : LEVEL_NONE;
		return above;
	}
	if (kind >= GATE_SITE && kind <= GATE_TARGET && setup.subscriber_side && setup.has_share_by)
		ration_examine(at, packet, params, flow);
	if (gate_is_phantom(kind))
		chain_make_phantom(at);
	if (gate_is_outside(kind))
		walk->in_debt |= gate_bit(kind, at->step);
	walk->found_anywhere |= at->found;
	if (at->found & HAS_QUEUE)
		walk->skippable |= gate_bit(kind, at->step);
	else if (packet->is_sparse)
		findings_add(&walk->unskipped, at, packet);
	if (kind == GATE_TARGET && setup.deferred_rules && params->is_deferred &&
	    !(at->found & IS_FULL) && inner_wait > at->wait + DEFER_LEAD) {
		walk->pays_later = 1;
		at->found = 0;
	}
	findings_add(&walk->all, at, packet);
	return above;
}

static __always_inline __u32 chain_charge(struct walk *walk, enum gate_kind kind,
					  struct packet *packet, const struct params *params,
					  struct flow *flow)
{
	walk->at.found = gate_has_queue(kind) && walk->skippable & gate_bit(kind, walk->at.step)
				 ? HAS_QUEUE
				 : 0;
	if (kind != GATE_TARGET || !setup.deferred_rules || !walk->pays_later ||
	    packet->verdict.skipped)
		return gate_pass(&walk->at, packet, params, flow);
	defer_charge(packet, params);
	return 0;
}

/* Returns the node of the gate's parent. A policer looks no further than the first that is full. */
static __always_inline __u32 chain_visit(struct walk *walk, enum walk_purpose purpose,
					 enum gate_kind kind, __u32 step, __u32 node,
					 struct packet *packet, const struct params *params,
					 struct flow *flow)
{
	walk->at.kind = kind;
	walk->at.step = step;
	walk->at.node = node;
	walk->at.level = gate_level(kind, step);
	if (gate_is_outside(kind) && !setup.is_guard &&
	    (purpose == TO_CHARGE ? !(walk->in_debt & gate_bit(kind, step))
				  : gate_has_credit(&walk->at, packet)))
		return purpose == TO_CHARGE ? gate_pass_on_credit(&walk->at, packet)
					    : walk->at.node;
	if (kind == GATE_ADDRESS && setup.has_addresses && !packet->subscriber)
		address_prepare(packet, &params->per);
	else if (kind == GATE_TARGET && setup.has_share_by)
		address_prepare(packet, &params->target_by);
	else if ((kind == GATE_SITE || kind == GATE_RULE) && setup.has_share_by)
		gate_prepare(&walk->at, packet, params);
	if (purpose == TO_CHARGE)
		return chain_charge(walk, kind, packet, params, flow);
	return setup.qdisc || !walk->all.full_at ? chain_examine(walk, kind, packet, params, flow)
						 : 0;
}

static __always_inline void chain_walk(struct walk *walk, enum walk_purpose purpose,
				       struct packet *packet, const struct params *params,
				       struct flow *flow)
{
	if (setup.has_flow_buckets && params->flow.unit)
		chain_visit(walk, purpose, GATE_FLOW, 0, 0, packet, params, flow);
	if ((setup.has_addresses || setup.subscriber_side) && params->address.unit)
		chain_visit(walk, purpose, GATE_ADDRESS, 0, 0, packet, params, flow);

	__u32 row = setup.has_site_tree ? packet->site : 0;
	__u32 slot = setup.has_rules && (params->rule.unit || params->parent) ? packet->slot : 0;

#pragma nounroll
	for (__u32 step = 0; setup.has_site_tree && step < MOST_LEVELS && row; step++)
		row = chain_visit(walk, purpose, GATE_SITE, step, row, packet, params, flow);
#pragma nounroll
	for (__u32 step = 0; setup.has_rules && step < setup.rule_levels && slot; step++)
		slot = chain_visit(walk, purpose, GATE_RULE, step, slot, packet, params, flow);
	if (params->target.unit)
		chain_visit(walk, purpose, GATE_TARGET, 0, 0, packet, params, flow);
	if (setup.has_group && packet->group)
		chain_visit(walk, purpose, GATE_GROUP, 0, packet->group, packet, params, flow);
}
