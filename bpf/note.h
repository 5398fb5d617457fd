/* What the limiter, its HTB and a download's detour (redirect.c) tell each other about a packet.
 * The notes are in skb->cb, which is every program's scratch space. So none outlasts the qdisc, and
 * no packet is lost with one. Limits of different builds share a hook: keep these values. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* The words of cb. A qdisc may use the first three. */
enum note_word {
	NOTE_KIND,
	NOTE_IFINDEX,
	NOTE_CLASS,   /* for the filter of internal/queue, which reads it before the qdisc may */
	NOTE_HALFWAY, /* when half of a long wait is over, in note_time; or 0 */
	NOTE_PARCEL,
};

/* The values are "nt" and a number that no other program is likely to leave there. */
enum note_kind {
	NOTE_RETURNED = 0x6e74b201, /* it has passed this hook, and is back from waiting */
	NOTE_NO_QUEUE = 0x6e74b202, /* it will go on at once, whatever wait it is given */
};

#define NOTE_LONG_WAIT_NS 8000000

static __always_inline int note_says(const struct __sk_buff *skb, enum note_kind kind)
{
	return skb->cb[NOTE_KIND] == kind && skb->cb[NOTE_IFINDEX] == skb->ifindex;
}

static __always_inline void note_write(struct __sk_buff *skb, enum note_kind kind, __u32 ifindex)
{
	skb->cb[NOTE_KIND] = kind;
	skb->cb[NOTE_IFINDEX] = ifindex;
}

/* The handle of nettb's root qdisc. As a class, it sends a packet past all of HTB's. */
#define NOTE_ROOT_HANDLE 0x74620000

static __always_inline void note_class(struct __sk_buff *skb, __u32 class)
{
	skb->cb[NOTE_CLASS] = NOTE_ROOT_HANDLE | class;
}

/* About microseconds. It wraps, so compare by difference. */
static __always_inline __u32 note_time(__u64 ns)
{
	return ns >> 10;
}

/* Lets the detour see whether the packet does wait. */
static __always_inline void note_wait(struct __sk_buff *skb, __u64 now_ns, __u64 wait_ns)
{
	if (wait_ns > NOTE_LONG_WAIT_NS)
		skb->cb[NOTE_HALFWAY] = note_time(now_ns + wait_ns / 2);
}
