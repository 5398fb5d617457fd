/* The tables of flows and of addresses: set-associative arrays, with two choices. A key's id, which
 * is a hash with secret seeds, gives it two sets of TABLE_WAYS entries. One entry of the first is
 * its home, where it mostly is.
 *
 * A newcomer takes an empty entry, or evicts one that owes nothing. If there is none, it has to use
 * its rule's spare entry, with all other such newcomers. maps/table.go has a copy of the hashing.
 *
 * CPUs agree by atomic instructions whose result is used. Only those order memory on arm64.
 * - The lock of a key's first set lets only one CPU make its entry.
 * - An entry is rewritten only under its own lock, which cannot be had while a packet holds it.
 * - Its id is cleared first and set last, so an entry with an id is whole. */
#pragma once

#include "bucket.h"

enum table {
	TABLE_FLOWS,
	TABLE_ADDRESSES
};

/* An index at which neither table has an entry. */
#define NOWHERE 0xffffffff

/* A key keeps its place for twice as long as it has been active, up to this. So a flood cannot push
 * out a flow that keeps within its rate, and short flows do not clog the table. */
#define TABLE_GRACE_NS (5000 * NS_PER_MS)
/* Entries whose grace ended this long ago are equally stale, so that a newcomer gets its home. */
#define TABLE_STALE_NS (10000 * NS_PER_MS)
/* Packets do not hold an address's entry, so it stays for this long after one has found it. */
#define TABLE_LEAST_IDLE_NS NS_PER_MS
/* For this long after its burst, a key that was turned away may have left a debt on a spare. */
#define TABLE_REFUSAL_NS (60000 * NS_PER_MS)

#define TABLE_CACHED_ENTRIES 32768

/* With this much room, the first set is good enough. */
#define TABLE_AMPLE_ROOM 3
/* A CPU tries for a set's lock the square of this many times, which takes some microseconds. */
#define TABLE_LOCK_TRIES 20

/* How readily an entry is given to a newcomer. The longer it has been idle, the higher its rank. */
#define RANK_KEPT 0
#define RANK_PAST_GRACE (TABLE_GRACE_NS + 1)
#define RANK_EMPTY (RANK_PAST_GRACE + TABLE_STALE_NS + 1)

/* Using the result makes the compiler pick the instruction that is a full barrier. */
#define ordered(atomic)                                                                            \
	({                                                                                         \
		typeof(atomic) result = (atomic);                                                  \
		barrier_var(result);                                                               \
	})

/* Pair-multiply hashing: whoever chooses two keys, their sums of these are the same with a chance
 * of at most 2^-32, and typically 2^-64. */
static __always_inline __u64 table_mix(int pair, __u32 a, __u32 b)
{
	return (flow_seeds[2 * pair] + a) * (flow_seeds[2 * pair + 1] + b);
}

/* The ids of keys in a row lie on a lattice, which could crowd some sets. This breaks that up. */
static __always_inline __u64 table_scatter(__u64 id)
{
	return (id ^ id >> 32) * GOLDEN_64;
}

static __always_inline __u32 table_index(__u64 hash)
{
	return (hash >> 32) * setup.table_entries >> 32;
}

/* Is never 0, which marks an empty entry. */
static __always_inline __u8 table_tag(__u64 hash)
{
	return hash >> 24 | 1;
}

static __always_inline int table_is_addresses(enum table table)
{
	if (!(setup.has_addresses | setup.has_share_by))
		return 0;
	barrier_var(table); /* keeps the two tests apart, for package prune */
	return table == TABLE_ADDRESSES;
}

/* Each lookup is a call of its own, or the kernel could not inline it. */
static __always_inline void *table_lookup(void *map, __u32 index)
{
	void *value = map_at(map, index);

	barrier_var(value);
	return value;
}

static __always_inline struct table_set *table_set_of(enum table table, __u32 index)
{
	index /= TABLE_WAYS;
	return table_is_addresses(table) ? table_lookup(&address_sets, index)
					 : map_at(&flow_sets, index);
}

static __always_inline struct entry *table_entry(enum table table, __u32 index)
{
	return table_is_addresses(table) ? table_lookup(&addresses, index) : map_at(&flows, index);
}

/* Returns the index of the key's entry, if that is in the set around `start`. */
__noinline __u32 table_search_set(enum table table, __u64 id, __u32 start, __u64 tag)
{
	const __u64 ones = 0x0101010101010101, lows = 0x7f * ones;
	const struct table_set *set = table_set_of(table, start);

	if (!set)
		return NOWHERE;

	/* All tags are compared at once. This has the top bit of each byte that is the same. */
	__u64 other = READ_ONCE(set->all_tags) ^ tag * ones;
	__u64 same = ~(((other & lows) + lows) | other | lows);

#pragma nounroll
	for (int i = 0; i < TABLE_WAYS && same; i++, same &= same - 1) {
		__u32 way = ((same & -same) >> 7) * 0x0001020304050607 >> 56;
		__u32 index = start / TABLE_WAYS * TABLE_WAYS + way;
		const struct entry *entry = table_entry(table, index);

		if (entry && READ_ONCE(entry->id) == id)
			return index;
	}
	return NOWHERE;
}

__noinline __u32 table_search(enum table table, __u64 id)
{
	__u64 hash = table_scatter(id);
	__u32 index = table_search_set(table, id, table_index(hash), table_tag(hash));

	if (index != NOWHERE)
		return index;
	return table_search_set(table, id, table_index(table_scatter(hash)), table_tag(hash));
}

/* In a large table the sets stay in the cache and the entries do not, so a look at the tag saves a
 * miss. */
static __always_inline int table_is_away(enum table table, __u32 home, __u64 hash)
{
	if (setup.table_entries <= TABLE_CACHED_ENTRIES)
		return 0;

	const struct table_set *set = table_set_of(table, home);

	return !set || (__u8)(READ_ONCE(set->all_tags) >> home % TABLE_WAYS * 8) != table_tag(hash);
}

/* Returns the key's entry, or NULL. The caller checks its id again once the entry cannot change. */
static __always_inline void *table_find(void *map, enum table table, __u64 id)
{
	__u64 hash = table_scatter(id);
	__u32 index = table_index(hash);
	struct entry *home;

	if (unlikely(table_is_away(table, index, hash) || !(home = map_at(map, index)) ||
		     READ_ONCE(home->id) != id))
		return map_at(map, table_search(table, id));
	return home;
}

static __always_inline void entry_release(struct entry *entry)
{
	ordered(__sync_fetch_and_add(&entry->state, -1));
}

/* Keeps the entry from being evicted until it is released. Fails if it is no longer the key's. */
static __always_inline int entry_hold(struct entry *entry, __u64 id)
{
	if (!(__sync_fetch_and_add(&entry->state, 1) & ENTRY_LOCKED) && READ_ONCE(entry->id) == id)
		return 1;
	entry_release(entry);
	return 0;
}

/* About milliseconds. It wraps, so compare by difference. */
static __always_inline __u32 table_time(__u64 ns)
{
	return ns >> 20;
}

/* Whether a bucket is short of its full burst, which a new entry would give it. */
static __always_inline int table_owes(const struct clock *clock, const struct bucket *bucket,
				      __u64 now_ns)
{
	return clock_debt(READ_ONCE(clock->empty_at), now_ns << TICK_BITS) > -(__s64)bucket->burst;
}

static __always_inline __u64 table_rank_by_time(const struct entry *entry, __u64 seen_ns,
						__u64 now_ns)
{
	__u64 active_ns = (__u64)(table_time(seen_ns) - entry->born) << 20;
	__u64 rank = RANK_PAST_GRACE - MIN(2 * active_ns, TABLE_GRACE_NS);

	return MIN(rank + (now_ns - MIN(seen_ns, now_ns)), RANK_EMPTY - 1);
}

/* The grace binds only for a key with a bucket, as any other loses little with its entry. */
static __always_inline __u64 table_rank_flow(const struct flow *flow, __u64 now_ns)
{
	__u64 rank = table_rank_by_time(&flow->entry, READ_ONCE(flow->seen_ns), now_ns);
	const struct params *params;

	if (setup.qdisc && flow->backlog.departs_ns > now_ns)
		return RANK_KEPT;
	if (!setup.has_flow_buckets || !READ_ONCE(flow->clock.unit) ||
	    !(params = params_at(setup.has_rules ? flow->matched % (1 << SLOT_BITS) : 0)))
		return rank;
	return rank < RANK_PAST_GRACE || table_owes(&flow->clock, &params->flow, now_ns) ? RANK_KEPT
											 : rank;
}

static __always_inline __u64 table_rank_address(const struct address_entry *own, __u64 now_ns)
{
	__u64 seen_ns = READ_ONCE(own->seen_ns);
	__u64 rank = table_rank_by_time(&own->entry, seen_ns, now_ns);
	const struct params *params;

	if (now_ns < seen_ns + TABLE_LEAST_IDLE_NS)
		return RANK_KEPT;
	if (!setup.has_addresses || !own->address.clock.unit ||
	    !(params = params_at(own->key.grouping % (1 << GROUPING_SLOT_BITS))))
		return rank;
	return rank < RANK_PAST_GRACE || table_owes(&own->address.clock, &params->address, now_ns)
		       ? RANK_KEPT
		       : rank;
}

static __always_inline int entry_is_held(const struct entry *entry)
{
	return READ_ONCE(entry->state) % ENTRY_LOCKED;
}

__noinline __u64 table_rank(enum table table, __u32 index, __u64 now_ns)
{
	const struct address_entry *own;
	const struct flow *flow;

	if (table_is_addresses(table)) {
		if (!(own = table_lookup(&addresses, index)))
			return RANK_KEPT;
		return own->entry.id ? table_rank_address(own, now_ns) : RANK_EMPTY;
	}
	if (!(flow = map_at(&flows, index)) || entry_is_held(&flow->entry))
		return RANK_KEPT;
	return flow->entry.id ? table_rank_flow(flow, now_ns) : RANK_EMPTY;
}

/* What a set has to offer a newcomer. */
struct offer {
	__u64 rank;
	__u32 index;
	__u16 empty, past_grace; /* how many such entries it has, up to TABLE_AMPLE_ROOM */
};

static __always_inline void table_consider(volatile struct offer *offer, __u32 index, __u64 rank)
{
	if (rank > offer->rank) {
		offer->rank = rank;
		offer->index = index;
	}
	if (rank == RANK_EMPTY)
		offer->empty++;
	if (rank >= RANK_PAST_GRACE && offer->past_grace < TABLE_AMPLE_ROOM)
		offer->past_grace++;
}

/* Of entries that rank the same, the one at `start` is offered. Returns the worth of the offer. */
__noinline __u64 table_survey(struct offer *offer, enum table table, __u32 start, __u64 now_ns)
{
	if (!offer)
		return 0;
	*offer = (struct offer){.index = NOWHERE};
#pragma nounroll
	for (__u32 way = 0; way < TABLE_WAYS && offer->empty != TABLE_AMPLE_ROOM; way++)
		table_consider(offer, start ^ way, table_rank(table, start ^ way, now_ns));
	if (!offer->past_grace)
		return offer->rank;
	return RANK_EMPTY + offer->empty * TABLE_WAYS + offer->past_grace;
}

/* Returns the index of the entry that a newcomer should have, or NOWHERE. Taking the set with more
 * room keeps the sets even, so that none is full long before the table is. */
static __always_inline __u32 table_choose(enum table table, __u64 hash, __u64 now_ns)
{
	struct offer offer;
	__u64 worth = table_survey(&offer, table, table_index(hash), now_ns);
	__u32 first = offer.index;

	if (offer.empty == TABLE_AMPLE_ROOM ||
	    table_survey(&offer, table, table_index(table_scatter(hash)), now_ns) <= worth)
		return first;
	return offer.index;
}

/* Returns whether it has the lock. */
__noinline int table_try_lock(struct table_set *set)
{
#pragma nounroll
	for (int i = 0; set && i < TABLE_LOCK_TRIES; i++)
		if (__sync_bool_compare_and_swap(&set->lock, 0, 1))
			return 1;
	return 0;
}

/* Locks the entry and clears its id, unless a packet has come for it since it was chosen. */
static __always_inline int table_evict(enum table table, __u32 index, __u64 now_ns)
{
	struct entry *entry = table_entry(table, index);

	if (!entry)
		return 0;

	__u32 unheld = READ_ONCE(entry->state) & -ENTRY_REWRITTEN;

	if (!__sync_bool_compare_and_swap(&entry->state, unheld, unheld | ENTRY_LOCKED))
		return 0;
	if (table_rank(table, index, now_ns) == RANK_KEPT) {
		ordered(__sync_fetch_and_add(&entry->state, -ENTRY_LOCKED));
		return 0;
	}
	ordered(__sync_lock_test_and_set(&entry->id, 0));
	return 1;
}

/* Returns the index of a newcomer's entry, or NOWHERE if it is turned away. For an entry that is
 * still to be filled in and published, it returns the index's complement, which is negative. */
__noinline __s64 table_take(enum table table, __u64 id, __u64 now_ns)
{
	__u64 hash = table_scatter(id);
	struct table_set *first = table_set_of(table, table_index(hash));
	struct common *state;

	if (!first)
		return NOWHERE;
#pragma nounroll
	for (int i = 0; !table_try_lock(first); i++)
		if (i == TABLE_LOCK_TRIES) {
			first->refused = table_time(now_ns) | 1;
			return NOWHERE;
		}

	__u32 index = table_search(table, id); /* another CPU may have been first */

	if (index == NOWHERE) {
		index = table_choose(table, hash, now_ns);
		if (table_evict(table, index, now_ns))
			return ~(__s64)index;
		if (index == NOWHERE && (state = map_at(&common, 0)))
			state->table_full_ns = now_ns;
		first->refused = table_time(now_ns) | 1;
		index = NOWHERE;
	}
	ordered(__sync_lock_test_and_set(&first->lock, 0));
	return index;
}

/* Gives a filled entry its id, and ends both locks. The caller then holds the entry. */
__noinline int table_publish(enum table table, __u32 index, __u64 id, __u64 now_ns)
{
	__u64 hash = table_scatter(id);
	struct table_set *first = table_set_of(table, table_index(hash));
	struct table_set *own = table_set_of(table, index);
	struct entry *entry = table_entry(table, index);

	if (!first || !own || !entry)
		return 0;
	entry->born = table_time(now_ns);
	own->tags[index % TABLE_WAYS] = table_tag(hash);
	ordered(__sync_lock_test_and_set(&entry->id, id));
	ordered(__sync_fetch_and_add(&entry->state, ENTRY_REWRITTEN - ENTRY_LOCKED + 1));
	ordered(__sync_lock_test_and_set(&first->lock, 0));
	return 0;
}

/* A newcomer may have been on the spare until now. It then takes that bucket's state along, so that
 * an entry of its own gives it no second burst. */
static __always_inline void table_inherit(enum table table, __u64 id, struct clock *clock,
					  const struct clock *spare, __u64 burst, __u64 now_ns)
{
	const struct table_set *first = table_set_of(table, table_index(table_scatter(id)));

	if (first && first->refused &&
	    (__s64)(__s32)(table_time(now_ns) - first->refused) * (1 << 20) <
		    (__s64)((burst >> TICK_BITS) + TABLE_REFUSAL_NS))
		*clock = *spare;
}

/* A rule has its own only if flows or addresses have buckets, or places under share-by. */
static __always_inline struct spare *table_spare(__u32 slot)
{
	int is_own = setup.has_flow_buckets | setup.has_addresses | setup.has_share_by;

	return map_at(&spares, is_own ? slot : 0);
}

/* One word at a time, as the compiler would not know that it may. */
static __always_inline void wipe(void *start, __u32 bytes)
{
#pragma unroll
	for (__u32 i = 0; i < bytes / sizeof(__u64); i++)
		((volatile __u64 *)start)[i] = 0;
}
