//go:build ignore

/* A download's detour. Only a packet that leaves a device can wait, so arriving packets go through
 * a veth pair, and then arrive at their interface a second time:
 *
 *   interface's ingress   nettb_entry, the limiter, other programs, nettb_redirect
 *   veth's egress         nettb_receipt, then the qdisc
 *   peer's ingress        nettb_return
 *   interface's ingress   nettb_entry, which ends the hook; then the firewall, as for any packet
 *
 * The redirect takes only a packet that the entry has just found to be new. The entry knows a
 * returned one by its address in memory, which no other program can change, so none loops. */
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/pkt_cls.h>

#include "note.h"
#include "stray.h"

#include <bpf/bpf_endian.h>

/* A classifier's results. On a match, the filter's mirred action redirects. */
#define MATCH -1
#define NO_MATCH 0

/* Trying a pair that is still down loses a packet, so a try waits this long, and then so many
 * packets. The first packet after a pause is often TCP's only one. */
#define RETRY_PACKETS 100
#define RETRY_NS 2000000000ULL

/* A stamp further ahead than this is on another clock. */
#define MAX_STAMP_AHEAD_NS (2 * 3600 * 1000000000ULL)

/* Several times what a CPU's backlog holds between the return and the entry. */
#define MOST_RETURNING 4096

/* So many packets in a row that are back early show that the qdisc is gone. */
#define MOST_EARLY 8
#define MAX_HALFWAY_AHEAD (1 << 21)

/* NOTE_PARCEL has this mark, then a byte each for the stray bytes and the pkt_type. */
#define PARCEL_MARK 0x6e74

#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))

char nettb_license[] SEC("license") = "Dual MIT/GPL";

const volatile __u32 has_ethernet;
/* Where this kernel's sk_buff says that br_netfilter has seen it. The mask is 0 off a bridge. */
const volatile __u32 bridge_firewall_at, bridge_firewall_mask;

static __u64 early_in_a_row;

/* The addresses of the packets that the return has sent, and the entry has not met. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MOST_RETURNING);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(__u32));
} returning SEC(".maps");

/* One CPU's last packet. It reaches the veth, or is lost, before that CPU's next one. */
struct handover {
	__u64 is_new;
	__u64 unanswered; /* not 0 while packets do not reach the veth */
	__u64 lost_ns;
	__u64 departs_ns;
};

/* Go sizes these three, which have an entry for each interface. */
#define BY_IFINDEX(name, kind, size)                                                               \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_##kind);                                                 \
		__uint(max_entries, 1);                                                            \
		__uint(key_size, sizeof(__u32));                                                   \
		__uint(value_size, size);                                                          \
	} name SEC(".maps")

BY_IFINDEX(handovers, PERCPU_HASH, sizeof(struct handover));
/* An interface's veth. The kernel removes the entry when that is deleted. */
BY_IFINDEX(veths, DEVMAP_HASH, sizeof(__u32));
/* A peer's interface. */
BY_IFINDEX(sources, HASH, sizeof(__u32));

static __always_inline void *entry_of(void *map, __u32 ifindex)
{
	return bpf_map_lookup_elem(map, &ifindex);
}

static __always_inline int is_ip(const struct __sk_buff *skb)
{
	return skb->protocol == bpf_htons(ETH_P_IP) || skb->protocol == bpf_htons(ETH_P_IPV6);
}

static __always_inline int has_parcel(const struct __sk_buff *skb)
{
	return skb->cb[NOTE_PARCEL] >> 16 == PARCEL_MARK;
}

/* No helper tells, so this reads the kernel's own struct. */
static __always_inline int has_met_bridge_firewall(const struct __sk_buff *skb)
{
	__u64 pointer = (__u64)skb, copy = 0;
	__u8 extensions = 0;

	if (!bridge_firewall_mask)
		return 0;
	/* The verifier allows no arithmetic on the pointer, but does on a copy of its bytes. */
	bpf_probe_read_kernel(&copy, sizeof(copy), &pointer);
	bpf_probe_read_kernel(&extensions, sizeof(extensions), (void *)copy + bridge_firewall_at);
	return extensions & bridge_firewall_mask;
}

/* Whether the packet would come back as it left. A veth strips the route of what this host loops
 * back to itself, the proof that IPsec has decrypted a packet, and the connection that br_netfilter
 * has found for it. It also reads the protocol anew from the frame. */
static __always_inline int survives_veth(struct __sk_buff *skb)
{
	struct bpf_xfrm_state state;
	__be16 type = 0;

	if (skb->pkt_type > PACKET_OTHERHOST || has_met_bridge_firewall(skb) ||
	    !bpf_skb_get_xfrm_state(skb, 0, &state, sizeof(state), 0))
		return 0;
	if (!has_ethernet)
		return is_ip(skb) ||
		       (skb->protocol == bpf_htons(ETH_P_MPLS_UC) && !stray_bytes(skb));
	bpf_skb_load_bytes(skb, ETH_HLEN - sizeof(type), &type, sizeof(type));
	return type == skb->protocol || bpf_ntohs(type) < ETH_P_802_3_MIN;
}

/* No helper says whether a device is up, so a packet that never arrived is the sign that it is
 * not. */
static __always_inline int handover_may_try(struct handover *handover)
{
	if (!handover->unanswered)
		return 1;

	__u64 now_ns = bpf_ktime_get_coarse_ns();

	if (handover->unanswered == 1) {
		handover->unanswered++;
		handover->lost_ns = now_ns;
	}
	return now_ns - handover->lost_ns > RETRY_NS && ++handover->unanswered % RETRY_PACKETS == 0;
}

static __always_inline int was_returning(const struct __sk_buff *skb)
{
	__u64 address = (__u64)skb;

	return bpf_map_lookup_elem(&returning, &address) &&
	       !bpf_map_delete_elem(&returning, &address);
}

/* With only one of its two signs, a packet may be new after all: it can have the address of one
 * that was lost on its way back, whose place under the limit it then takes. So only with both does
 * it skip other programs, which may be a firewall. */
static __always_inline int welcome_back(struct __sk_buff *skb, int is_certain)
{
	if (has_parcel(skb))
		bpf_skb_change_type(skb, skb->cb[NOTE_PARCEL] & 0xff);
	skb->cb[NOTE_PARCEL] = 0;
	if (!is_certain) {
		note_write(skb, NOTE_RETURNED, skb->ifindex);
		return TC_ACT_UNSPEC;
	}
	skb->cb[NOTE_KIND] = 0;
	skb->tc_classid = skb->tc_index; /* which the kernel overwrites with this on TC_ACT_OK */
	return TC_ACT_OK;
}

/* Runs on the interface's ingress hook, ahead of the limiter. */
SEC("tc")
int nettb_entry(struct __sk_buff *skb)
{
	struct handover *handover = entry_of(&handovers, skb->ifindex);

	if (!handover)
		return TC_ACT_UNSPEC;
	handover->is_new = 0;

	int has_address = was_returning(skb), has_note = note_says(skb, NOTE_RETURNED);

	if (has_address || has_note)
		return welcome_back(skb, has_address && has_note);
	if (entry_of(&veths, skb->ifindex) && survives_veth(skb) && handover_may_try(handover))
		handover->is_new = 1;
	if (!handover->is_new || handover->unanswered || READ_ONCE(early_in_a_row) >= MOST_EARLY)
		note_write(skb, NOTE_NO_QUEUE, skb->ifindex);
	skb->cb[NOTE_HALFWAY] = 0;
	return TC_ACT_UNSPEC;
}

/* A redirect wipes a stamp unless it is marked as a departure, and only IP packets can be marked.
 * This returns the stamp of another kind of frame, such as PPPoE. */
static __always_inline __u64 stamp_to_carry(const struct __sk_buff *skb)
{
	__u64 stamp = skb->tstamp;

	if (!stamp || is_ip(skb))
		return 0;
	return stamp - bpf_ktime_get_ns() < MAX_STAMP_AHEAD_NS ? stamp : 0;
}

/* A veth carries only Ethernet. The kernel takes this header off again on the way back. */
static __always_inline long add_ethernet(struct __sk_buff *skb)
{
	__be16 type = skb->protocol;

	return bpf_skb_change_head(skb, ETH_HLEN, 0)
		       ?: bpf_skb_store_bytes(skb, ETH_HLEN - sizeof(type), &type, sizeof(type), 0);
}

/* Runs last on the interface's ingress hook. */
SEC("tc")
int nettb_redirect(struct __sk_buff *skb)
{
	struct handover *handover = entry_of(&handovers, skb->ifindex);

	if (!handover || !handover->is_new)
		return NO_MATCH;
	handover->is_new = 0;

	__u32 stray = has_ethernet ? 0 : stray_bytes(skb);

	if (!has_ethernet && add_ethernet(skb))
		return NO_MATCH;
	skb->cb[NOTE_PARCEL] = PARCEL_MARK << 16 | stray << 8 | skb->pkt_type;
	handover->unanswered = 1;
	handover->departs_ns = stamp_to_carry(skb);
	return MATCH;
}

/* Runs on the egress hook of both ends, and drops whatever the host itself would send there. */
SEC("tc")
int nettb_receipt(struct __sk_buff *skb)
{
	struct handover *handover = entry_of(&handovers, skb->ingress_ifindex);

	if (!has_parcel(skb))
		return TC_ACT_SHOT;
	if (!handover)
		return TC_ACT_UNSPEC;
	if (handover->departs_ns)
		skb->tstamp = handover->departs_ns;
	handover->unanswered = 0;
	handover->departs_ns = 0;
	return TC_ACT_UNSPEC;
}

static __always_inline void count_if_early(__u32 halfway)
{
	if (!halfway)
		return;
	if (halfway - note_time(bpf_ktime_get_ns()) < MAX_HALFWAY_AHEAD)
		early_in_a_row++;
	else if (READ_ONCE(early_in_a_row))
		early_in_a_row = 0;
}

/* Runs on the peer's ingress hook. */
SEC("tc")
int nettb_return(struct __sk_buff *skb)
{
	const __u64 keep_offloads = BPF_F_ADJ_ROOM_FIXED_GSO | BPF_F_ADJ_ROOM_NO_CSUM_RESET;
	__u64 address = (__u64)skb;
	__u32 *source = entry_of(&sources, skb->ifindex);
	int stray = has_parcel(skb) ? skb->cb[NOTE_PARCEL] >> 8 & 0xff : 0;

	if (!source || (stray && bpf_skb_adjust_room(skb, -stray, BPF_ADJ_ROOM_MAC, keep_offloads)))
		return TC_ACT_SHOT;
	count_if_early(skb->cb[NOTE_HALFWAY]);
	if (!is_ip(skb)) /* or its departure would pass for the time of its arrival */
		skb->tstamp = 0;
	note_write(skb, NOTE_RETURNED, *source);
	if (bpf_map_update_elem(&returning, &address, source, BPF_ANY))
		return TC_ACT_SHOT;
	return bpf_redirect(*source, BPF_F_INGRESS);
}
