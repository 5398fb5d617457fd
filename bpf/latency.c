//go:build ignore

/* Round trips and retransmissions of the connections that cross an interface. These programs are
 * apart from the limiter, so a limit without `latency` has none of this.
 *
 *   nettb_leaving, nettb_arriving   last on the two hooks: they see what the limiters have passed
 *   nettb_tap                       a packet socket's filter, which `nettb serve` holds
 *
 * The hooks come before nettb's queues, and only a packet socket sees a packet after its wait. So
 * the tap starts its timer anew. Two CPUs can race on a connection, which at worst spoils a sample.
 */
#include <linux/if_packet.h>
#include <linux/pkt_cls.h>

#include "note.h"
#include "stream.h"

/* A connection that has packets both ways keeps its entry through a pause this long. */
#define CONNECTION_KEPT_NS 2000000000ULL
#define REPORT_GAP_NS 2000000
/* A stamp further ahead than this is on another clock. */
#define LONGEST_WAIT_NS 10000000000ULL
#define GOLDEN_64 0x9e3779b97f4a7c15ULL

char nettb_license[] SEC("license") = "Dual MIT/GPL";

#define ARRAY(name, kind, value_type)                                                              \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_##kind);                                                 \
		__uint(max_entries, 1);                                                            \
		__type(key, __u32);                                                                \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

ARRAY(head, ARRAY, struct latency_head);
ARRAY(connections, ARRAY, struct connection); /* Go sizes it */
ARRAY(totals, PERCPU_ARRAY, struct latency_totals);
ARRAY(report, ARRAY, struct line_report);

/* For the service. The oldest makes way. */
struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, 256);
	__type(value, struct round_trip);
} round_trips SEC(".maps");

/* Puts the type into the BTF, where bpf2go finds it. */
const enum latency_scale *exported __attribute__((unused));

static __always_inline void *map_at(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

static __always_inline __u64 connection_id(const struct connection_key *key, __u64 seed)
{
	const __u64 *words = (const __u64 *)key;

	for (int i = 0; i < sizeof(*key) / sizeof(*words); i++) {
		seed = (seed ^ words[i]) * GOLDEN_64;
		seed ^= seed >> 32;
	}
	return seed | 1;
}

/* Returns the number of the segment's entry, or -1. Given the time, it may take over another's. */
__noinline int connection_find(const struct segment *segment, const struct latency_head *setup,
			       __u64 now_ns)
{
	if (!segment || !setup || !setup->sets)
		return -1;

	__u64 id = connection_id(&segment->key, setup->seed), oldest_ns = now_ns;
	__u32 first = (__u32)(id >> 32) % setup->sets * CONNECTION_WAYS;
	struct connection *entry;
	int oldest = -1;

	for (int i = 0; i < CONNECTION_WAYS; i++) {
		if (!(entry = map_at(&connections, first + i)))
			return -1;
		if (entry->id == id)
			return first + i;

		__u64 kept_ns = entry->seen_ns;

		if (entry->leaving.is_seen & entry->arriving.is_seen)
			kept_ns += CONNECTION_KEPT_NS;
		if (kept_ns < oldest_ns) {
			oldest_ns = kept_ns;
			oldest = first + i;
		}
	}
	if (!(entry = map_at(&connections, oldest)))
		return -1;
	__builtin_memset(entry, 0, sizeof(*entry));
	entry->id = id;
	entry->key = segment->key;
	return oldest;
}

static __always_inline __u32 segments_in(const struct __sk_buff *skb, __u32 data)
{
	__u32 size = skb->gso_size;

	return size && data > size ? (data + size - 1) / size : 1;
}

static __always_inline void hand_over(struct latency_head *setup, const struct connection *entry,
				      const struct segment *answer, __u32 rtt_us, __u64 now_ns)
{
	if (now_ns - setup->reported_ns < REPORT_GAP_NS && !entry->key.is_ping)
		return;

	struct round_trip trip = {
		.at_ns = now_ns,
		.far = {entry->key.far[0], entry->key.far[1]},
		.rtt_us = rtt_us,
		.far_time = answer->stamp,
		.clock = answer->stamp ? entry->id : 0,
		.is_ipv6 = entry->key.is_ipv6,
		.is_ping = entry->key.is_ping,
		.ack_may_be_late = entry->leaving.ack_may_be_late,
	};

	setup->reported_ns = now_ns;
	bpf_map_push_elem(&round_trips, &trip, BPF_EXIST);
}

static __always_inline void watch(struct __sk_buff *skb, int is_leaving)
{
	struct latency_head *setup = map_at(&head, 0);
	struct latency_totals *total = map_at(&totals, 0);

	if (!setup || !total)
		return;

	struct segment segment = {.has_ethernet = setup->has_ethernet, .is_leaving = is_leaving};

	if (!segment_read(skb, &segment))
		return;

	__u64 now_ns = bpf_ktime_get_ns(), wait_ns = skb->tstamp - now_ns;
	struct connection *entry = map_at(&connections, connection_find(&segment, setup, now_ns));

	if (!entry)
		return;

	struct stream *own = is_leaving ? &entry->leaving : &entry->arriving;
	struct stream *other = is_leaving ? &entry->arriving : &entry->leaving;
	__u32 now_us = now_ns / 1000, rtt_us = 0;

	entry->seen_ns = now_ns;
	/* A socket of this host is no distance away, however long it takes to answer. */
	if (!is_leaving || skb->ingress_ifindex)
		rtt_us = stream_stop(other, &segment, now_us);
	if (rtt_us && !is_leaving)
		hand_over(setup, entry, &segment, rtt_us, now_ns);

	__u32 resent = stream_follow(own, &segment, segments_in(skb, segment.length));

	*(is_leaving ? &total->leaving_resent : &total->arriving_resent) += resent;
	if (resent)
		return;
	stream_start(own, &segment, now_us, other->is_bulk);
	stream_depart(own, &segment, now_us + (wait_ns < LONGEST_WAIT_NS ? wait_ns / 1000 : 0));
}

SEC("tc")
int nettb_leaving(struct __sk_buff *skb)
{
	watch(skb, 1);
	return TC_ACT_UNSPEC;
}

SEC("tc")
int nettb_arriving(struct __sk_buff *skb)
{
	if (!note_says(skb, NOTE_RETURNED))
		watch(skb, 0);
	return TC_ACT_UNSPEC;
}

/* Keeps no packet. It meets an arriving one before the hook does, and again after a detour. */
SEC("socket")
int nettb_tap(struct __sk_buff *skb)
{
	struct latency_head *setup = map_at(&head, 0);
	struct latency_totals *total = map_at(&totals, 0);

	if (!setup || !total)
		return 0;

	struct segment segment = {.has_ethernet = setup->has_ethernet,
				  .is_leaving = skb->pkt_type == PACKET_OUTGOING};
	int can_be_timed = segment_read(skb, &segment);

	if (segment.is_leaving) {
		__u32 segments = segments_in(skb, skb->len - segment.headers);

		total->left_packets += segments;
		total->left_bytes += skb->len + (segments - 1) * segment.headers;
	}
	if (!can_be_timed)
		return 0;

	struct connection *entry = map_at(&connections, connection_find(&segment, setup, 0));

	if (entry)
		stream_depart(segment.is_leaving ? &entry->leaving : &entry->arriving, &segment,
			      bpf_ktime_get_ns() / 1000);
	return 0;
}
