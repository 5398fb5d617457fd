/* On a device with no Ethernet header, stray bytes can still come before the network header: xfrm
 * leaves the outer link header there, and multipoint GRE its own headers. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define MAX_STRAY_BYTES 127
#define MAX_RELATIVE_OFFSET 0xffff

/* Returns `step` if at least found + step bytes come before the network header, and otherwise 0.
 * The kernel does not give that number, but a load relative to the header fails where the linear
 * data ends. */
__noinline __u32 stray_try(struct __sk_buff *skb, __u32 found, __u32 step)
{
	long linear = (long)skb->data_end - (long)skb->data;
	__u8 byte;

	barrier_var(linear); /* or the compiler does the next sum on the pointers */

	__u32 offset = linear - found - step;

	if (offset > MAX_RELATIVE_OFFSET)
		return 0;
	return bpf_skb_load_bytes_relative(skb, offset, &byte, 1, BPF_HDR_START_NET) ? step : 0;
}

static __always_inline __u32 stray_bytes(struct __sk_buff *skb)
{
	__u32 found = 0;

	if (stray_try(skb, 0, 1))
		for (__u32 step = (MAX_STRAY_BYTES + 1) / 2; step; step /= 2)
			found += stray_try(skb, found, step);
	return found;
}
