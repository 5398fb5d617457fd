/* An IPsec tunnel's packet passes the ingress hook twice: as it arrived, and again decrypted. It is
 * charged the first time, and flagged so that the second time it is not. Being decrypted is no
 * proof of that, as an offload can decrypt a packet before the hook has seen it. */
#pragma once

#include <linux/in.h>

#include "maps.h"

#define IPSEC_CHARGED 0x8000 /* in tc_index */
#define IPSEC_NAT_PORT 4500

/* Not inlined, so that its buffer does not add to the deepest stack. */
__noinline int ipsec_is_decrypted(struct __sk_buff *skb)
{
	struct bpf_xfrm_state state;

	return !bpf_skb_get_xfrm_state(skb, 0, &state, sizeof(state), 0);
}

/* Whether a packet must be flagged if it is still encrypted. */
static __always_inline int ipsec_may_return(const struct flow_key *key)
{
	if (!setup.meets_decrypted)
		return 0;
	if (key->proto == IPPROTO_UDP)
		return key->dport == bpf_htons(IPSEC_NAT_PORT) ||
		       key->sport == bpf_htons(IPSEC_NAT_PORT);
	return key->proto == IPPROTO_ESP || key->proto == IPPROTO_AH;
}

static __always_inline void ipsec_flag(struct __sk_buff *skb, const struct flow_key *key)
{
	if (ipsec_may_return(key) && !ipsec_is_decrypted(skb))
		skb->tc_index |= IPSEC_CHARGED;
}

static __always_inline int ipsec_was_charged(struct __sk_buff *skb)
{
	return setup.meets_decrypted && skb->tc_index & IPSEC_CHARGED && ipsec_is_decrypted(skb);
}
