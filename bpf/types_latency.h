/* What latency.c keeps, and what it shares with Go. */
#pragma once

#include <linux/types.h>

enum latency_scale {
	/* A connection may be in any of so many neighbouring entries of the table. */
	CONNECTION_WAYS = 4,
	/* So many packets of each direction can be timed at once. */
	TIMERS = 4,
};

enum timer_kind {
	TIMER_FREE,
	TIMER_ACK,  /* runs until the packet is acknowledged, or a ping is answered */
	TIMER_ECHO, /* runs until a TCP timestamp comes back */
};

/* Times one packet. Times are microseconds that wrap. */
struct timer {
	__u32 left_us;
	__u32 next_left_us; /* of the packet behind it, which a delayed ACK waits for; or 0 */
	__u32 sequence, end, stamp;
	__u8 kind;
	__u8 is_prompt; /* the answer has no reason to dawdle */
	__u16 pad;
};

/* One direction of a connection. Its round trips lead from nettb to the receiver and back. */
struct stream {
	__u32 next;    /* the sequence number after the highest so far */
	__u32 missing; /* the bytes below that which have not come by */
	__u32 stamp;   /* its last TCP timestamp */
	__u32 acked;   /* the last ACK of it */
	__u32 timed_us;
	__u32 last_rtt_us, smoothed_rtt_us;
	/* Segments that came by a second time, and ones that filled a gap. */
	__u32 repeated, filled;
	__u8 is_seen, is_bulk;
	__u8 ack_may_be_late; /* in its last round trip */
	__u8 pad;
	struct timer timers[TIMERS];
};

/* "Near" is the source of the packets that leave. All is in network order. Pings have their id for
 * both ports. */
struct connection_key {
	__u64 near[2], far[2];
	__u16 near_port, far_port;
	__u8 is_ipv6, is_ping;
	__u16 pad;
};

struct connection {
	__u64 id;
	__u64 seen_ns;
	struct connection_key key;
	struct stream leaving, arriving;
};

/* One round trip to a far host, which a prompt answer has ended. */
struct round_trip {
	__u64 at_ns;
	__u64 far[2];
	__u32 rtt_us;
	/* What the far host's clock read as it answered, and which clock that is; or 0 for both. */
	__u32 far_time, clock;
	__u8 is_ipv6, is_ping, ack_may_be_late, pad;
};

/* Go sets the first three before any program runs. */
struct latency_head {
	__u64 seed;
	__u32 sets, has_ethernet;
	__u64 reported_ns;
};

/* One CPU's totals. */
struct latency_totals {
	__u64 left_packets, left_bytes; /* only while the tap is open */
	__u64 leaving_resent, arriving_resent;
};

/* What the service makes of the round trips. Only Go reads and writes it. */
struct line_report {
	__u64 at_ns;
	__u64 delay_ns;
	__u64 crowded_ns; /* when the queue was last found to stand in the line */
	__u64 crowded_delay_ns, crowded_bits_per_second;
	__u8 knows_delay, is_probing;
	__u8 fault[222];
};
