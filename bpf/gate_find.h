/* What each kind of gate is made of, and where a packet finds that. */
#pragma once

#include "address.h"
#include "parent.h"
#include "share.h"
#include "subscriber.h"

/* The ids of the groupings by which subscribers divide sites start here, above those of slots. */
#define SITE_GROUPINGS (1 << 20)

/* A gate of the packet's chain, and what the packet finds there. */
struct outcome {
	__u64 wait;
	__u32 node;  /* the slot of a rule, or the row of a site or a group */
	__u16 found; /* a set of enum finding */
	__u8 kind;   /* an enum gate_kind */
	__u8 step;   /* as for gate_bit */
	__u8 level;  /* as verdict.limited_by */
};

struct gate {
	const struct bucket *bucket;
	struct clock *clock;
	struct queue *queue; /* NULL for a 5-tuple's own bucket, and so is finish */
	union {
		__u64 *finish;             /* the flow's, in that queue */
		__u64 *allowance_empty_at; /* the flow's, at a policer */
	};
	struct clock *peak;      /* NULL but for a rule and the target */
	struct lease *lease;     /* NULL but for a target that polices */
	struct share *share;     /* NULL but for the outermost rate that is divided */
	struct address *address; /* NULL but under share-by */
	struct ration *ration;   /* NULL for a flow's and an address's bucket */
	__u32 above;             /* the node of its parent */
	__u32 is_branch;         /* its packets wait in shares, so it only holds its rate */
};

/* Whether HTB holds the gate's rate, where there is a tree. Any other takes a departure time. */
static __always_inline int gate_has_class(enum gate_kind kind)
{
	return kind == GATE_RULE || kind == GATE_TARGET;
}

static __always_inline int gate_is_outside(enum gate_kind kind)
{
	return (kind == GATE_SITE && setup.has_site_tree) ||
	       (kind == GATE_GROUP && setup.has_group);
}

/* Whether the gate keeps account of a queue. A site or a group does so even where packets cannot
 * wait, as other limits share it. That is a phantom queue, which only chooses whom to drop. */
static __always_inline int gate_has_queue(enum gate_kind kind)
{
	return setup.qdisc || (gate_is_outside(kind) && !setup.is_guard);
}

static __always_inline int gate_is_phantom(enum gate_kind kind)
{
	return gate_is_outside(kind) && !setup.stamps;
}

static __always_inline struct address *gate_address(const struct packet *packet,
						    const struct grouping *by, struct common *state)
{
	return setup.has_share_by ? address_find(packet, by, state) : NULL;
}

/* The packets of a rate that is divided wait in the queues of their shares. */
static __always_inline int gate_use_share(struct gate *gate, const struct packet *packet,
					  const struct params *params, struct common *state)
{
	struct shared_bucket *shared = share_owner(params->share.slot);

	if (!shared)
		return 0;
	gate->share = &shared->share;
	gate->queue = &shared->share.queue;
	gate->ration = &shared->share.ration;
	gate->address = gate_address(packet, &params->target_by, state);
	return 1;
}

static __always_inline int gate_find_target(struct gate *gate, const struct packet *packet,
					    const struct params *params, struct flow *flow,
					    struct common *state)
{
	struct shared_bucket *shared = &state->target;
	struct cpu_totals *total;

	*gate = (struct gate){&params->target, &shared->clock,
			      &shared->queue,  {&flow->backlog.finish[IN_TARGET]},
			      &shared->peak,   .ration = &shared->ration};
	/* A shaper's leases are for the fast path only: here they would hide its queue. */
	if (setup.has_leases && params->target.lease && !params->target.fair_wait &&
	    (total = map_at(&totals, 0)))
		gate->lease = &total->lease;
	if (setup.shares && params->divisions && !params->divided[0])
		return gate_use_share(gate, packet, params, state);
	gate->address = gate_address(packet, &params->target_by, state);
	return 1;
}

static __always_inline int gate_find_rule(struct gate *gate, const struct outcome *at,
					  const struct packet *packet, const struct params *params,
					  struct flow *flow, struct common *state)
{
	struct shared_bucket *shared = map_at(&rule_pools, at->node);
	const struct params *own = params;
	__u64 *finish = &flow->backlog.finish[IN_RULE];
	__u64 above = at->step - 1;

	if (above < MOST_LEVELS - 1 && setup.rule_levels > 1) {
		struct parent_finishes *finishes = map_at(&parent_finishes, packet->finishes);

		if (!finishes)
			return 0;
		own = params_at(at->node +
				(packet->slowed & gate_bit(GATE_RULE, at->step) ? setup.slots : 0));
		finish = &finishes->rule[above];
	}
	if (!shared || !own)
		return 0;
	*gate = (struct gate){&own->rule,          &shared->clock,
			      &shared->queue,      {finish},
			      &shared->peak,       .ration = &shared->ration,
			      .above = own->parent};
	if (setup.rule_levels > 1 && setup.shares) {
		if (params->divisions && params->divided[0] == at->node)
			return gate_use_share(gate, packet, params, state);
		if ((gate->is_branch = own->branch.weight))
			return 1;
	}
	if (own->rule.unit)
		gate->address = gate_address(packet, &own->rule_by, state);
	return 1;
}

static __always_inline struct grouping gate_site_grouping(__u32 row)
{
	return (struct grouping){
		.per = PER_SUBSCRIBER, .by_subscriber = 1, .id = SITE_GROUPINGS + row};
}

static __always_inline int gate_find_outside(struct gate *gate, const struct outcome *at,
					     const struct packet *packet, struct common *state)
{
	struct parent *parent = parent_at(at->node);
	struct parent_finishes *finishes = map_at(&parent_finishes, packet->finishes);
	__u64 step = at->step;

	if (!parent || !finishes || step >= MOST_LEVELS)
		return 0;
	*gate = (struct gate){&parent->bucket,
			      &parent->clock,
			      &parent->queue,
			      {&finishes->site[step]},
			      .ration = &parent->ration,
			      .above = parent->above};
	if (at->kind == GATE_GROUP && setup.has_group) {
		if (packet->slowed & gate_bit(GATE_GROUP, 0))
			gate->bucket = &parent->slowed;
		if (setup.is_guard)
			gate->clock = &parent->guard;
		gate->finish = &finishes->group;
		gate->address = &state->in_group;
	} else if (setup.has_site_tree) {
		struct grouping by = gate_site_grouping(at->node);

		gate->address = address_find(packet, &by, state);
	}
	return 1;
}

/* Does address_prepare for a site or a rule. */
__noinline int gate_prepare(const struct outcome *at, struct packet *packet,
			    const struct params *params)
{
	if (!at || !packet || !params)
		return 0;
	if (at->kind == GATE_SITE && setup.has_site_tree) {
		struct grouping by = gate_site_grouping(at->node);

		address_prepare(packet, &by);
	} else if (setup.rule_levels == 1) {
		address_prepare(packet, &params->rule_by);
	} else if (params->divisions && params->divided[0] == at->node) {
		address_prepare(packet, &params->target_by);
	} else if ((params = params_at(at->node)) && !params->branch.weight) {
		address_prepare(packet, &params->rule_by);
	}
	return 0;
}

/* Returns whether the gate's state is there. */
static __always_inline int gate_find(struct gate *gate, const struct outcome *at,
				     const struct packet *packet, const struct params *params,
				     struct flow *flow)
{
	struct common *state = map_at(&common, 0);
	enum gate_kind kind = at->kind;
	struct subscriber *subscriber;
	struct address *own;

	if (!state)
		return 0;
	if (setup.has_flow_buckets && kind == GATE_FLOW) {
		*gate = (struct gate){&params->flow, &flow->clock};
	} else if (setup.subscriber_side && kind == GATE_ADDRESS && packet->subscriber) {
		if (!(subscriber = subscriber_of(packet)))
			return 0;
		*gate = (struct gate){&params->address,
				      &subscriber_direction(subscriber)->clock,
				      &subscriber_direction(subscriber)->queue,
				      {&flow->backlog.finish[IN_ADDRESS]}};
	} else if (setup.has_addresses && kind == GATE_ADDRESS) {
		if (!(own = address_find(packet, &params->per, state)))
			return 0;
		*gate = (struct gate){&params->address,
				      &own->clock,
				      &own->queue,
				      {&flow->backlog.finish[IN_ADDRESS]}};
	} else if (setup.has_rules && kind == GATE_RULE) {
		return gate_find_rule(gate, at, packet, params, flow, state);
	} else if (gate_is_outside(kind)) {
		return gate_find_outside(gate, at, packet, state);
	} else {
		return gate_find_target(gate, packet, params, flow, state);
	}
	return 1;
}
