/* Multiply-then-divide (muldiv) for times, whose products do not fit 64 bits. */
#pragma once

#include "maps.h"

/* Returns value * times / over. The larger of the last two keeps at least 24 bits of precision. */
__noinline __u64 proportion(__u64 value, __u64 times, __u64 over)
{
	__u64 high = (times | over) >> 32;
	__u32 shift = high >> 16 ? (high >> 24 ? 32 : 24) : high >> 8 ? 16 : high ? 8 : 0;

	times >>= shift;
	over >>= shift;
	return over ? value / over * times + value % over * times / over : 0;
}
