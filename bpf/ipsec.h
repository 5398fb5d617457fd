/* An IPsec tunnel's packet passes the ingress hook twice: as it arrived, and again decrypted. It is
 * charged the first time only. Being decrypted is no proof of that, as an offload can decrypt a
 * packet before the hook has seen it. So each encrypted byte that passes is a credit to its sender,
 * and a decrypted packet is free as far as that credit goes. */
#pragma once

#include <linux/in.h>

#include "packet.h"

#define IPSEC_NAT_PORT 4500
#define IPSEC_PEER_BITS 8
/* More than waits between the two passes. Headers and junk earn credit that is never spent. */
#define IPSEC_MOST_CREDIT (64 << 20)

/* Peers that share a slot share their credit. */
static struct {
	__s64 credits[1 << IPSEC_PEER_BITS];
	__u64 is_in_use;
} ipsec SEC(".data.ipsec");

/* Takes the first 32 bits of the address, and for IPv6 the last too. */
static __always_inline __s64 *ipsec_credit_of(__u32 first, __u32 last)
{
	return &ipsec.credits[(first ^ last) * GOLDEN_32 >> (32 - IPSEC_PEER_BITS)];
}

/* Whether a packet may be encrypted, and come back. */
static __always_inline int ipsec_may_return(const struct flow_key *key)
{
	if (!setup.meets_decrypted)
		return 0;
	if (key->proto == IPPROTO_UDP)
		return key->dport == bpf_htons(IPSEC_NAT_PORT) ||
		       key->sport == bpf_htons(IPSEC_NAT_PORT);
	return key->proto == IPPROTO_ESP || key->proto == IPPROTO_AH;
}

/* Call it for a packet that passes. */
__noinline int ipsec_earn(struct __sk_buff *skb, const struct packet *packet)
{
	struct bpf_xfrm_state state;

	if (!setup.meets_decrypted || !packet || !ipsec_may_return(&packet->key) ||
	    !bpf_skb_get_xfrm_state(skb, 0, &state, sizeof(state), 0))
		return 0;

	__s64 *credit = ipsec_credit_of(packet->key.src[0], packet->key.src[1] >> 32);

	if (READ_ONCE(*credit) < IPSEC_MOST_CREDIT)
		__sync_fetch_and_add(credit, packet->bytes);
	if (!READ_ONCE(ipsec.is_in_use))
		ipsec.is_in_use = 1;
	return 0;
}

/* Not inlined, so that its buffer does not add to the deepest stack. */
__noinline int ipsec_spend(struct __sk_buff *skb)
{
	struct bpf_xfrm_state state;

	if (!setup.meets_decrypted || bpf_skb_get_xfrm_state(skb, 0, &state, sizeof(state), 0))
		return 0;

	__s64 *credit = ipsec_credit_of(state.remote_ipv6[0], state.remote_ipv6[3]);
	__s64 length = skb->len;

	if (READ_ONCE(*credit) < length)
		return 0;
	__sync_fetch_and_add(credit, -length);
	return 1;
}

static __always_inline int ipsec_was_charged(struct __sk_buff *skb)
{
	return setup.meets_decrypted && READ_ONCE(ipsec.is_in_use) && ipsec_spend(skb);
}
