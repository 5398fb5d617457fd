/* Times one direction of a connection from the middle of its path, and counts what is sent again.
 * Data is timed to its ACK, as TCP does, and an ACK to the echo of its timestamp, as pping does. */
#pragma once

#include "segment.h"

#define TIMER_GAP_US 10000
#define TIMER_KEPT_US 5000000
/* A segment this long is part of a transfer, whose ends answer each other at once. */
#define BULK_BYTES 1000
/* A receiver waits longer than this for a second segment, before it acknowledges one alone. */
#define ACK_DELAY_US 30000
/* A new round trip counts for this fraction of the smoothed one, as in RFC 6298. */
#define SMOOTHING 8

static __always_inline int is_after(__u32 a, __u32 b)
{
	return (__s32)(a - b) > 0;
}

/* Follows the sequence numbers, and returns how many of the packet's segments are not new. */
__noinline __u32 stream_follow(struct stream *stream, const struct segment *segment, __u32 segments)
{
	if (!stream || !segment)
		return 0;

	__u32 end = segment->sequence + segment->length;

	if (!stream->is_seen || segment->key.is_ping || (segment->is_syn && end != stream->next)) {
		stream->next = segment->sequence;
		stream->missing = 0;
	}
	stream->is_seen = 1;
	stream->is_bulk = segment->length >= BULK_BYTES;
	if (!segment->length)
		return 0;
	if (!is_after(stream->next, segment->sequence)) {
		stream->missing += segment->sequence - stream->next;
		stream->next = end;
		return 0;
	}
	/* Karn's rule: an ACK could now be for either copy, or have waited for this one. */
	for (int i = 0; i < TIMERS; i++)
		if (stream->timers[i].kind == TIMER_ACK)
			stream->timers[i].kind = TIMER_FREE;
	if (segment->length == 1 && !segment->is_syn && end == stream->next)
		return 0; /* a keep-alive */
	if (is_after(end, stream->next))
		stream->next = end;
	if (stream->missing) {
		stream->missing -=
			segment->length < stream->missing ? segment->length : stream->missing;
		stream->filled += segments;
	} else {
		stream->repeated += segments;
	}
	return segments;
}

/* Starts a timer for a packet that is new, if one is due. */
__noinline int stream_start(struct stream *stream, const struct segment *segment, __u32 now_us,
			    int answers_bulk)
{
	if (!stream || !segment)
		return 0;

	int has_new_stamp = segment->stamp != stream->stamp;
	__u32 since_us = now_us - stream->timed_us;

	stream->stamp = segment->stamp;
	if ((!segment->length && !(answers_bulk && has_new_stamp)) || since_us < TIMER_GAP_US ||
	    since_us < stream->last_rtt_us / TIMERS)
		return 0;
	for (int i = 0; i < TIMERS; i++) {
		struct timer *timer = &stream->timers[i];

		if (timer->kind != TIMER_FREE && !is_after(now_us, timer->left_us + TIMER_KEPT_US))
			continue;
		*timer = (struct timer){
			.left_us = now_us,
			.sequence = segment->sequence,
			.end = segment->length ? segment->sequence + segment->length : segment->ack,
			.stamp = segment->stamp,
			.kind = segment->length ? TIMER_ACK : TIMER_ECHO,
			.is_prompt = !segment->length || segment->length >= BULK_BYTES ||
				     segment->is_syn || segment->key.is_ping,
		};
		stream->timed_us = now_us;
		break;
	}
	return 0;
}

/* Notes when a packet leaves nettb. The last word counts, and by then an offloaded packet may have
 * been cut up. */
__noinline int stream_depart(struct stream *stream, const struct segment *segment, __u32 at_us)
{
	if (!stream || !segment)
		return 0;
	for (int i = 0; i < TIMERS; i++) {
		struct timer *timer = &stream->timers[i];
		int is_same =
			segment->sequence == timer->sequence && segment->stamp == timer->stamp;

		if (timer->kind == TIMER_ECHO && is_same && segment->ack == timer->end)
			timer->left_us = at_us;
		if (timer->kind != TIMER_ACK || !segment->length)
			continue;
		if (is_same) {
			timer->left_us = at_us;
			timer->next_left_us = 0;
			timer->end = segment->sequence + segment->length;
		} else if (segment->sequence == timer->end) {
			timer->next_left_us = at_us;
		}
	}
	return 0;
}

/* Frees the timer if the answer ends it. Returns its round trip, or 0 if there is none to trust. */
__noinline __u32 timer_stop(struct timer *timer, const struct segment *answer, __u32 now_us)
{
	if (!timer || !answer)
		return 0;

	__u32 left_us = timer->left_us;
	int is_sound;

	if (timer->kind == TIMER_ACK && answer->has_ack && is_after(answer->ack, timer->sequence)) {
		is_sound = !answer->key.is_ping || answer->ack == timer->end;
		if (is_after(answer->ack, timer->end) && timer->next_left_us)
			left_us = timer->next_left_us;
	} else if (timer->kind == TIMER_ECHO && !is_after(timer->stamp, answer->echo)) {
		is_sound = answer->echo == timer->stamp && answer->length >= BULK_BYTES;
	} else {
		return 0;
	}
	timer->kind = TIMER_FREE;
	return is_sound && !is_after(left_us, now_us) ? (now_us - left_us) | 1 : 0;
}

/* An ACK of one segment that had none close behind it may have waited for the receiver's timer. */
static __always_inline int timer_may_be_late(const struct timer *timer,
					     const struct segment *answer, __u32 acked)
{
	__u32 length = timer->end - timer->sequence;

	return timer->sequence == acked && answer->ack == timer->end && length >= BULK_BYTES &&
	       length < 2 * BULK_BYTES &&
	       (!timer->next_left_us || timer->next_left_us - timer->left_us > ACK_DELAY_US);
}

/* Takes a packet of the other direction. Returns the round trip that it ends promptly, or 0. An
 * answer that may have dawdled only shows that the round trip is no longer. */
__noinline __u32 stream_stop(struct stream *stream, const struct segment *answer, __u32 now_us)
{
	__u32 rtt_us = 0, is_prompt = 0;

	if (!stream || !answer)
		return 0;
	for (int i = 0; i < TIMERS; i++) {
		struct timer *timer = &stream->timers[i];
		__u32 found = timer->kind == TIMER_FREE ? 0 : timer_stop(timer, answer, now_us);

		if (found && (!rtt_us || found < rtt_us)) {
			rtt_us = found;
			is_prompt = timer->is_prompt;
			stream->ack_may_be_late = timer_may_be_late(timer, answer, stream->acked);
		}
	}
	stream->acked = answer->ack;

	__u32 smoothed = stream->smoothed_rtt_us;

	if (!rtt_us || (!is_prompt && smoothed && rtt_us > smoothed))
		return 0;
	stream->last_rtt_us = rtt_us;
	stream->smoothed_rtt_us =
		smoothed ? smoothed - smoothed / SMOOTHING + rtt_us / SMOOTHING : rtt_us;
	return is_prompt ? rtt_us : 0;
}
