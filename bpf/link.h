/* Finds the network header behind a device's link header and whatever wraps IP on that link. */
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/mpls.h>
#include <linux/ppp_defs.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define MAX_WRAPPERS 12

#define VLAN_TAG 4
#define MPLS_LABEL 4
#define PPPOE_HEADER 6
#define SNAP_HEADER 8

#define PPP_FIRST_CONTROL 0x8000
#define LLC_SPANNING_TREE 0x4242
#define LLC_ISO_ROUTING 0xfefe
#define LLC_SNAP 0xaaaa
#define SNAP_ETHERTYPE 0x03000000 /* LLC's control byte, then the vendor */
#define SNAP_CISCO 0x0300000c

/* Where a header starts in a packet, and the EtherType that says what it is. */
struct layer {
	__u32 at;
	__u16 type;
	__u8 is_control; /* one of the link's own messages, without which it goes down */
	__u8 hides_ecn;  /* the kernel can mark IP only behind VLAN tags */
};

static __always_inline int link_is_ip(__u16 type)
{
	return type == ETH_P_IP || type == ETH_P_IPV6;
}

/* For a packet that only the version in its first byte names. */
static __always_inline __u16 link_ip_type(__u8 first)
{
	return first >> 4 == 4 ? ETH_P_IP : first >> 4 == 6 ? ETH_P_IPV6 : 0;
}

static __always_inline int link_enter(struct layer *layer, __u16 type, __u32 length, int hides_ecn)
{
	if (!type)
		return 0;
	layer->type = type;
	layer->at += length;
	layer->hides_ecn |= hides_ecn;
	return 1;
}

/* PPP's protocol field is compressed to one byte if that byte is odd. */
static __always_inline int link_enter_pppoe(struct layer *layer, __u16 protocol)
{
	__u32 length = PPPOE_HEADER + 2;

	if (protocol & 0x100) { /* an odd first byte is the whole of a compressed field */
		protocol >>= 8;
		length--;
	}
	layer->is_control = protocol >= PPP_FIRST_CONTROL;
	if (protocol == PPP_MPLS_UC || protocol == PPP_MPLS_MC)
		return link_enter(layer, ETH_P_MPLS_UC, length, 1);
	if (protocol == PPP_IP || protocol == PPP_IPV6)
		return link_enter(layer, protocol == PPP_IP ? ETH_P_IP : ETH_P_IPV6, length, 1);
	return 0;
}

/* Moves to the layer that this one wraps. Returns 0 if there is none. */
__noinline int link_unwrap(struct __sk_buff *skb, struct layer *layer)
{
	__u64 header;

	if (!layer || bpf_skb_load_bytes(skb, layer->at, &header, sizeof(header)))
		return 0;
	header = bpf_be64_to_cpu(header);

	__u16 type = layer->type, first_word = header >> 48, last_word = header;
	__u32 vendor = header >> 16;

	switch (type) {
	case ETH_P_8021Q:
	case ETH_P_8021AD:
		return link_enter(layer, header >> 32, VLAN_TAG, 0);
	case ETH_P_PPP_SES:
		return link_enter_pppoe(layer, last_word);
	case ETH_P_MPLS_UC:
	case ETH_P_MPLS_MC:
		if (header >> 32 & MPLS_LS_S_MASK)
			type = link_ip_type(header >> 24);
		return link_enter(layer, type, MPLS_LABEL, 1);
	case ETH_P_ARP:
	case ETH_P_SLOW: /* LACP */
	case ETH_P_PPP_DISC:
	case ETH_P_PAE: /* 802.1X, and the keys of Wi-Fi and MACsec */
	case ETH_P_LLDP:
	case ETH_P_CFM:
		layer->is_control = 1;
		return 0;
	}
	if (!type || type >= ETH_P_802_3_MIN)
		return 0;
	/* The type is a length, and LLC follows. */
	if (first_word == LLC_SNAP && vendor == SNAP_ETHERTYPE)
		return link_enter(layer, last_word, SNAP_HEADER, 1);
	layer->type = ETH_P_802_2;
	layer->is_control = first_word == LLC_SPANNING_TREE || first_word == LLC_ISO_ROUTING ||
			    (first_word == LLC_SNAP && vendor == SNAP_CISCO);
	return 0;
}

/* Moves behind all VLAN tags, PPPoE, MPLS labels and LLC/SNAP. */
static __always_inline void link_find_network(struct __sk_buff *skb, struct layer *layer)
{
#pragma nounroll
	for (int i = 0; i < MAX_WRAPPERS; i++)
		if (link_is_ip(layer->type) || !link_unwrap(skb, layer))
			break;
}

/* Returns the layer in the Ethernet frame that starts at an offset. */
static __always_inline struct layer link_of_ethernet(struct __sk_buff *skb, __u32 at)
{
	__u16 type = 0;

	bpf_skb_load_bytes(skb, at + ETH_HLEN - sizeof(type), &type, sizeof(type));
	return (struct layer){.at = at + ETH_HLEN, .type = bpf_ntohs(type)};
}
