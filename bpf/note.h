/* What the limiter and a download's detour (redirect.c) tell each other about an arriving packet.
 * The notes are in skb->cb, which is every program's scratch space. So none outlasts the hook, and
 * a note that is lost does no harm. Limits of different builds share a hook: keep these values. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* The words of cb. A qdisc may use the first three. */
enum note_word {
	NOTE_KIND,
	NOTE_IFINDEX,
	NOTE_HALFWAY = 3, /* when half of a long wait is over, in note_time; or 0 */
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
