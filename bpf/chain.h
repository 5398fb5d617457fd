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
	__u16 skippable; /* a set of gate_bit */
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

static __always_inline void chain_examine(struct walk *walk, enum gate_kind kind,
					  const struct packet *packet, const struct params *params,
					  struct flow *flow)
{
	struct outcome *at = &walk->at;
	__u64 inner_wait = at->wait;

	gate_examine(at, packet, params, flow);
	if (!setup.qdisc) {
		walk->all.full_at = at->found ? at->level : LEVEL_NONE;
		return;
	}
	if (kind >= GATE_RULE && setup.subscriber_side && setup.has_share_by)
		ration_examine(at, packet, params, flow);
	walk->found_anywhere |= at->found;
	if (at->found & HAS_QUEUE)
		walk->skippable |= gate_bit(at);
	else if (packet->is_sparse)
		findings_add(&walk->unskipped, at, packet);
	if (kind == GATE_TARGET && setup.deferred_rules && params->is_deferred &&
	    !(at->found & IS_FULL) && inner_wait > at->wait + DEFER_LEAD) {
		walk->pays_later = 1;
		at->found = 0;
	}
	findings_add(&walk->all, at, packet);
}

static __always_inline void chain_charge(struct walk *walk, enum gate_kind kind,
					 struct packet *packet, const struct params *params,
					 struct flow *flow)
{
	walk->at.found = setup.qdisc && walk->skippable & gate_bit(&walk->at) ? HAS_QUEUE : 0;
	if (kind == GATE_TARGET && setup.deferred_rules && walk->pays_later &&
	    !packet->verdict.skipped)
		defer_charge(packet, params);
	else
		gate_pass(&walk->at, packet, params, flow);
}

/* A policer looks no further than the first gate that is full. */
static __always_inline void chain_visit(struct walk *walk, enum walk_purpose purpose,
					enum gate_kind kind, struct packet *packet,
					const struct params *params, struct flow *flow)
{
	walk->at.kind = kind;
	walk->at.level = gate_level(kind);
	if (kind == GATE_ADDRESS && setup.has_addresses && !packet->subscriber)
		address_prepare(packet, &params->per);
	if (kind >= GATE_RULE && setup.has_share_by)
		address_prepare(packet, kind == GATE_RULE ? &params->rule_by : &params->target_by);
	if (purpose == TO_CHARGE)
		chain_charge(walk, kind, packet, params, flow);
	else if (setup.qdisc || !walk->all.full_at)
		chain_examine(walk, kind, packet, params, flow);
}

static __always_inline void chain_walk(struct walk *walk, enum walk_purpose purpose,
				       struct packet *packet, const struct params *params,
				       struct flow *flow)
{
	if (setup.has_flow_buckets && params->flow.unit)
		chain_visit(walk, purpose, GATE_FLOW, packet, params, flow);
	if ((setup.has_addresses || setup.subscriber_side) && params->address.unit)
		chain_visit(walk, purpose, GATE_ADDRESS, packet, params, flow);
	if (setup.has_rules && params->rule.unit)
		chain_visit(walk, purpose, GATE_RULE, packet, params, flow);
	if (params->target.unit)
		chain_visit(walk, purpose, GATE_TARGET, packet, params, flow);
}
