/* The maps of one limit. Go sizes them; a size here is that of a map which is not in use. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "types_parent.h"

/* In the unit of a CPU's lease, above any real one. */
#define LEASE_SUSPENDED (1ULL << 63)

#define NS_PER_MS 1000000ULL

/* 2^32 and 2^64 over the golden ratio: the multipliers of Fibonacci hashing. */
#define GOLDEN_32 0x9e3779b1
#define GOLDEN_64 0x9e3779b97f4a7c15ULL

/* As __noinline, but also in plain.c. Inlined, these multiply the verifier's paths tenfold. */
#define __apart __attribute__((noinline))

#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))
#define unlikely(x) __builtin_expect(!!(x), 0)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#define MAP(name, kind, flags, key_type, value_type)                                               \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_##kind);                                                 \
		__uint(map_flags, flags);                                                          \
		__uint(max_entries, 1);                                                            \
		__type(key, key_type);                                                             \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

#ifdef PLAIN
const struct setup setup = {};
#else
const volatile struct setup setup;
#endif
const volatile __u64 flow_seeds[FLOW_SEEDS];

/* Holds one array of parameters, indexed by slot, which is replaced whole. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_ARRAY);
			__uint(max_entries, 1);
			__uint(key_size, sizeof(__u32));
			__uint(value_size, sizeof(struct params));
		});
} policy SEC(".maps");

MAP(common, ARRAY, 0, __u32, struct common);
MAP(totals, PERCPU_ARRAY, 0, __u32, struct cpu_totals);

/* The two tables of table.h, which Go reads in place, and the spare entries by slot. */
MAP(flows, ARRAY, BPF_F_MMAPABLE, __u32, struct flow);
MAP(flow_sets, ARRAY, BPF_F_MMAPABLE, __u32, struct table_set);
MAP(addresses, ARRAY, BPF_F_MMAPABLE, __u32, struct address_entry);
MAP(address_sets, ARRAY, BPF_F_MMAPABLE, __u32, struct table_set);
MAP(spares, ARRAY, 0, __u32, struct spare);
/* By one more than a flow's index; the first is for spares. A new program starts these afresh. */
MAP(parent_finishes, ARRAY, 0, __u32, struct parent_finishes);

/* Each rule's shared bucket and totals, by slot. The first has the name of its pin. Go makes a
 * rule's entries before any packet can match it. */
MAP(rule_pools, HASH, BPF_F_NO_PREALLOC, __u32, struct shared_bucket);
MAP(rule_totals, PERCPU_HASH, BPF_F_NO_PREALLOC, __u32, struct cpu_totals);

/* The rules' matchers, which never change under a loaded program. */
MAP(edges, ARRAY, 0, __u32, struct edge);
MAP(rule_sets, ARRAY, 0, __u32, struct rule_set);
MAP(conditions, ARRAY, 0, __u32, struct condition);
MAP(cgroups, CGROUP_ARRAY, 0, __u32, __u32);

/* By flow hash. The limiter shares it with the program on its rules' sources. */
MAP(arrivals, ARRAY, 0, __u32, struct arrival_set);

/* All limits with a quota share these two. A meter counts what one quota has used. */
MAP(calendar, ARRAY, 0, __u32, struct calendar);
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MOST_METERS);
	__type(key, __u64);
	__type(value, struct meter);
} meters SEC(".maps");

/* All limits that name one file of subscribers share these four. */
MAP(subscriber_head, ARRAY, 0, __u32, struct subscriber_head);
struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 23); /* four prefixes for each row */
	__type(key, struct subscriber_prefix);
	__type(value, __u32);
} subscriber_owners SEC(".maps");
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, MOST_PAGES);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_ARRAY);
			__uint(map_flags, BPF_F_MMAPABLE);
			__uint(max_entries, PAGE_ROWS);
			__uint(key_size, sizeof(__u32));
			__uint(value_size, sizeof(struct subscriber));
		});
} subscriber_pages SEC(".maps");
struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PAGE_ROWS *MOST_PAGES);
	__type(key, struct boost_key);
	__type(value, struct boost);
} subscriber_boosts SEC(".maps");
/* The parameters of the subscriber's packet that a CPU is working on. */
MAP(own_params, PERCPU_ARRAY, 0, __u32, struct params);

/* All limits with sites or a group share these two. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MOST_PARENTS);
	__type(key, __u64);
	__type(value, struct parent_entry);
} parent_rows SEC(".maps");
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, MOST_PARENTS / PAGE_ROWS);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_ARRAY);
			__uint(map_flags, BPF_F_MMAPABLE);
			__uint(max_entries, PAGE_ROWS);
			__uint(key_size, sizeof(__u32));
			__uint(value_size, sizeof(struct parent));
		});
} parent_pages SEC(".maps");

static __always_inline void *map_at(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

static __always_inline const struct params *params_at(__u32 slot)
{
	void *all = map_at(&policy, 0);

	return all ? map_at(all, slot) : NULL;
}

/* Tells one policy from the next, and is never 0. */
static __always_inline __u32 policy_tag(const struct params *params)
{
	return params->in_force_ns | 1;
}
