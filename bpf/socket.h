/* Finds the cgroup and the user of a packet's local socket. For an arriving packet the kernel looks
 * for that socket only later, and no helper tells of it, so this reads the kernel's own structs. */
#pragma once

#include <linux/in.h>

#include "maps.h"

#define SOCKET_AF_INET 2
#define SOCKET_AF_INET6 10
#define MAX_CGROUP_DEPTH 32
#define NO_USER 0xffffffff

/* Returns zero if the address cannot be read. */
static __always_inline __u64 kernel_word(__u64 address)
{
	__u64 word = 0;

	bpf_probe_read_kernel(&word, setup.sockets.word_size & 8 ? 8 : 4, (void *)address);
	return word;
}

/* The low half of the id, which is enough to tell cgroups apart. */
static __always_inline __u32 cgroup_id(__u64 cgroup)
{
	return kernel_word(kernel_word(cgroup + setup.sockets.cgroup_node) + setup.sockets.node_id);
}

/* A socket that listens on every address is also found for packets that are only passing through.
 */
static __always_inline int socket_is_bypassed(struct __sk_buff *skb, const struct flow_key *key)
{
	struct bpf_fib_lookup route = {
		.family = key->family == FAMILY_IPV6 ? SOCKET_AF_INET6 : SOCKET_AF_INET,
		.ifindex = skb->ifindex,
	};

	__builtin_memcpy(route.ipv6_src, key->src, sizeof(key->src));
	__builtin_memcpy(route.ipv6_dst, key->dst, sizeof(key->dst));

	long result = bpf_fib_lookup(skb, &route, sizeof(route), 0);

	return result == BPF_FIB_LKUP_RET_SUCCESS || result == BPF_FIB_LKUP_RET_NO_NEIGH ||
	       result == BPF_FIB_LKUP_RET_FRAG_NEEDED;
}

static __always_inline struct bpf_sock *socket_find(struct __sk_buff *skb,
						    const struct flow_key *key)
{
	struct bpf_sock_tuple tuple = {};
	__u32 size = sizeof(tuple.ipv6);

	if (key->family == FAMILY_IPV6) {
		__builtin_memcpy(tuple.ipv6.saddr, key->src, sizeof(key->src));
		__builtin_memcpy(tuple.ipv6.daddr, key->dst, sizeof(key->dst));
		tuple.ipv6.sport = key->sport;
		tuple.ipv6.dport = key->dport;
	} else {
		tuple.ipv4.saddr = key->src[0];
		tuple.ipv4.daddr = key->dst[0];
		tuple.ipv4.sport = key->sport;
		tuple.ipv4.dport = key->dport;
		size = sizeof(tuple.ipv4);
	}
	if (key->proto == IPPROTO_TCP)
		return bpf_sk_lookup_tcp(skb, &tuple, size, BPF_F_CURRENT_NETNS, 0);
	if (key->proto == IPPROTO_UDP)
		return bpf_sk_lookup_udp(skb, &tuple, size, BPF_F_CURRENT_NETNS, 0);
	return NULL;
}

/* Returns the kernel's address of the TCP or UDP socket that takes an arriving packet, or zero. */
__noinline __u64 socket_taking(struct __sk_buff *skb, const struct flow_key *key)
{
	if (!setup.sockets.word_size || !key || !key->has_ports)
		return 0;

	struct bpf_sock *socket = socket_find(skb, key);

	if (!socket)
		return 0;

	/* The verifier allows no arithmetic on a socket's pointer, but does on a copy of its bytes.
	 */
	__u64 pointer = (__u64)socket;
	__u64 address = kernel_word((__u64)&pointer);
	int is_connected = socket->dst_port != 0;

	bpf_sk_release(socket);
	return is_connected || !socket_is_bypassed(skb, key) ? address : 0;
}

/* Returns the kernel's address of the cgroup of socket_taking's result, or zero. */
static __always_inline __u64 socket_cgroup(__u64 socket)
{
	return setup.has_cgroups && socket ? kernel_word(socket + setup.sockets.socket_cgroup) : 0;
}

/* `socket` is socket_taking's result. With no socket, the kernel's helper would answer "nobody". */
static __always_inline __u32 socket_user(struct __sk_buff *skb, __u64 socket)
{
	__u32 user = NO_USER;

	if (!setup.sockets.word_size)
		return skb->sk ? bpf_get_socket_uid(skb) : NO_USER;
	if (socket)
		bpf_probe_read_kernel(&user, sizeof(user),
				      (void *)(socket + setup.sockets.socket_user));
	return user;
}

/* Whether the cgroup, as socket_cgroup gave it, has this id or lies below one that has. */
__noinline int socket_is_under(__u64 cgroup, __u32 id)
{
	if (!setup.sockets.word_size || !id)
		return 0;
	for (int depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; depth++) {
		if (cgroup_id(cgroup) == id)
			return 1;
		cgroup = kernel_word(cgroup + setup.sockets.cgroup_parent);
	}
	return 0;
}
