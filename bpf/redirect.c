//go:build ignore

/* Chooses the arriving packets that go to a limit's ifb, where they can wait: all of them, for as
 * long as the ifb takes them. The kernel drops what is sent to a device that is gone or down, so
 * otherwise none. They then go on at once, and the limit's own program still holds the rate. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

/* A classifier's results. On a match, the filter's mirred action redirects. */
#define MATCH -1
#define NO_MATCH 0

/* Trying an ifb that is still down loses a packet, so both of these must pass between tries. */
#define RETRY_PACKETS 100
#define RETRY_NS 2000000000ULL

/* A stamp further ahead than this is on another clock. */
#define MAX_STAMP_AHEAD_NS (2 * 3600 * 1000000000ULL)

char nettb_license[] SEC("license") = "Dual MIT/GPL";

/* One CPU's last redirect. It reaches the ifb, or is lost, before that CPU's next packet. */
struct handover {
	__u64 unanswered; /* packets since one last reached the ifb */
	__u64 lost_ns;
	__u64 departs_ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct handover));
} handovers SEC(".maps");

/* Holds the ifb. The kernel empties it when the device is deleted. */
struct {
	__uint(type, BPF_MAP_TYPE_DEVMAP);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} ifb SEC(".maps");

static __always_inline void *only_entry(void *map)
{
	__u32 index = 0;

	return bpf_map_lookup_elem(map, &index);
}

/* No helper says whether a device is up, so a packet that never arrived is the sign that it is
 * not. */
static __always_inline int handover_may_try(struct handover *handover)
{
	if (!handover->unanswered)
		return 1;

	__u64 now_ns = bpf_ktime_get_coarse_ns();

	if (handover->unanswered++ == 1)
		handover->lost_ns = now_ns;
	return handover->unanswered > RETRY_PACKETS && now_ns - handover->lost_ns > RETRY_NS;
}

/* A redirect wipes a stamp unless it is marked as a departure, and only IP packets can be marked.
 * This returns the stamp of another kind of frame, such as PPPoE. */
static __always_inline __u64 stamp_to_carry(const struct __sk_buff *skb)
{
	__u64 stamp = skb->tstamp;

	if (!stamp || skb->protocol == bpf_htons(ETH_P_IP) ||
	    skb->protocol == bpf_htons(ETH_P_IPV6))
		return 0;
	return stamp - bpf_ktime_get_ns() < MAX_STAMP_AHEAD_NS ? stamp : 0;
}

/* Runs last on the interface's ingress hook. */
SEC("tc")
int nettb_redirect(struct __sk_buff *skb)
{
	struct handover *handover = only_entry(&handovers);

	if (!handover || !only_entry(&ifb) || !handover_may_try(handover))
		return NO_MATCH;
	handover->unanswered = 1;
	handover->departs_ns = stamp_to_carry(skb);
	return MATCH;
}

/* Runs on the ifb's egress hook, ahead of its qdisc. */
SEC("tc")
int nettb_receipt(struct __sk_buff *skb)
{
	struct handover *handover = only_entry(&handovers);

	if (!handover)
		return TC_ACT_UNSPEC;
	if (handover->departs_ns)
		skb->tstamp = handover->departs_ns;
	handover->unanswered = 0;
	handover->departs_ns = 0;
	return TC_ACT_UNSPEC;
}
