/* A conntrack lookup gives a packet's inside address: the one that NAT has just taken from a packet
 * that leaves, or will give to one that arrives. It knows TCP and UDP over IPv4. */
#pragma once

#include "flow.h"

/* A connection has no entry until its first packet has passed, so a miss is not final at once. */
#define NAT_TRIES 4
/* After a pause this long, another host may have been given the flow's port. */
#define NAT_KEPT_NS (5000 * NS_PER_MS)

struct nf_conn {
	int opaque;
};

struct bpf_ct_opts {
	__s32 netns_id, error;
	__u8 l4proto, reserved[3];
};

extern struct nf_conn *bpf_skb_ct_lookup(struct __sk_buff *, struct bpf_sock_tuple *, __u32,
					 struct bpf_ct_opts *, __u32)
__ksym __weak;
extern void bpf_ct_release(struct nf_conn *) __ksym __weak;

/* Returns 0 if there is no entry. An entry has a tuple for each direction. One comes from the far
 * end, and the other from the inside address. */
__noinline __u32 nat_look_up(struct __sk_buff *skb, const struct flow_key *key)
{
	if (!setup.nat.reply_source || !key)
		return 0;

	struct bpf_ct_opts options = {.netns_id = BPF_F_CURRENT_NETNS, .l4proto = key->proto};
	struct bpf_sock_tuple inward = {.ipv4 = {key->dst[0], key->src[0], key->dport, key->sport}};
	__u32 original = 0, reply = 0;

	if (setup.at_ingress)
		inward = (struct bpf_sock_tuple){
			.ipv4 = {key->src[0], key->dst[0], key->sport, key->dport}};

	struct nf_conn *entry =
		bpf_skb_ct_lookup(skb, &inward, sizeof(inward.ipv4), &options, sizeof(options));

	if (!entry)
		return 0;

	/* The verifier allows no arithmetic on the pointer, but does on a copy of its bytes. */
	__u64 pointer = (__u64)entry, copy = 0;

	bpf_probe_read_kernel(&copy, sizeof(copy), &pointer);
	bpf_probe_read_kernel(&original, sizeof(original),
			      (void *)copy + setup.nat.original_source);
	bpf_probe_read_kernel(&reply, sizeof(reply), (void *)copy + setup.nat.reply_source);
	bpf_ct_release(entry);
	return original == inward.ipv4.saddr ? reply : original;
}

/* Sets packet->inside, which the flow remembers. */
__noinline int nat_find(struct __sk_buff *skb, struct packet *packet, struct flow *flow)
{
	if (!packet || !flow || packet->key.family != FAMILY_IPV4 || !packet->key.has_ports)
		return 0;
	if (flow_is_spare(flow)) {
		packet->inside = nat_look_up(skb, &packet->key);
		return 0;
	}
	if (packet->now_ns > flow->seen_ns + NAT_KEPT_NS)
		flow->inside = flow->nat_tries = 0;
	if (!flow->inside && flow->nat_tries < NAT_TRIES) {
		flow->nat_tries++;
		flow->inside = nat_look_up(skb, &packet->key);
		flow->matched = 0;
	}
	packet->inside = flow->inside;
	return 0;
}
