/* Packed counters. An odometer counts packets and bytes in one word, so one atomic addition counts
 * a packet. Both parts wrap, and a carry from the bytes runs into the packets. The full numbers
 * follow from the word and any recent value of them. */
#pragma once

#include "maps.h"

static __always_inline __u64 odometer_of(__u64 packets, __u64 bytes)
{
	return (packets << ODOMETER_BYTE_BITS) + bytes;
}

/* Whether a lease with so much left covers one packet. One that is over the size was taken under
 * other parameters, and is void. A part that goes below zero sets its top bit. */
static __always_inline int odometer_covers(__u64 left, __u64 size, __u64 bytes)
{
	const __u64 top_bits = 1ULL << 63 | 1ULL << (ODOMETER_BYTE_BITS - 1);

	return !(((left - odometer_of(1, bytes)) | (size - left)) & top_bits);
}

/* Splits the difference between two readings. */
static __always_inline __s64 odometer_part(__u64 difference, int of_packets)
{
	__s64 bytes = (__s64)(difference << (64 - ODOMETER_BYTE_BITS)) >> (64 - ODOMETER_BYTE_BITS);

	return of_packets ? (__s64)(difference - bytes) >> ODOMETER_BYTE_BITS : bytes;
}

/* Brings the full numbers up to a reading. It needs no lock, as either may lag without harm. */
static __always_inline void odometer_note(struct count *full, __u64 odometer)
{
	__u64 packets = READ_ONCE(full->packets), bytes = READ_ONCE(full->bytes);
	__u64 difference = odometer - odometer_of(packets, bytes);

	full->packets = packets + odometer_part(difference, 1);
	full->bytes = bytes + odometer_part(difference, 0);
}
