/* What a packet takes up on a line that wraps each IP packet in headers and cells of its own. */
#pragma once

#include "maps.h"

#define ATM_PAYLOAD 48
#define ATM_CELL 53
#define PTM_PAYLOAD 64

static __always_inline __u32 overhead_of_one(__s32 ip_length)
{
	__u32 length = MAX(ip_length + setup.line.overhead, (__s32)setup.line.mpu);

	if (setup.line.framing == FRAMING_ATM)
		return (length + ATM_PAYLOAD - 1) / ATM_PAYLOAD * ATM_CELL;
	if (setup.line.framing == FRAMING_PTM)
		return length + (length + PTM_PAYLOAD - 1) / PTM_PAYLOAD;
	return length;
}

/* Prices each segment on its own. All but the last are full, and `link` of each one's bytes come
 * before its IP header. */
static __always_inline __u32 overhead_of_all(__u32 bytes, __u32 segments, __u32 full, __u32 link)
{
	__u32 before_last = (segments - 1) * full;

	return (segments - 1) * overhead_of_one(full - link) +
	       overhead_of_one(bytes - MIN(bytes, before_last) - link);
}
