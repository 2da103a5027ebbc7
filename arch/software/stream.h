/*
 * One thread's trace, in the format that its ISA calls for.
 *
 * A producer says what happened, and this chooses the packets. The recorder uses it too, to finish
 * the trace of a thread that was killed. Each function writes at ->next and moves it on.
 */
#pragma once

#include "arch/software/protocol.h"
#include "util/etm/encoder.h"
#include "util/pt/encoder.h"

struct stream {
	uint8_t *next;
	enum guest_isa isa;
	struct etm_encoder etm;
	struct pt_encoder pt;
};

/*
 * Decoders of ETM start afresh with each piece that is read from a ring, so it may only be cut
 * before a sync point. There is one wherever trace goes on. PT may be cut between any two packets.
 */
static inline bool stream_cuts_at_sync(enum guest_isa isa)
{
	return isa == GUEST_AARCH64;
}

/* Before a place where the stream may be cut. */
void stream_end_piece(struct stream *stream);

/* Trace goes on at @address. With @sync, a decoder can start here. */
void stream_resume(struct stream *stream, uint64_t time, uint64_t address, bool sync);
/* A sync point while trace is on. In ETM, @address must be where the last atom led. */
void stream_sync(struct stream *stream, uint64_t time, uint64_t address);
void stream_time(struct stream *stream, uint64_t time);

/* Trace goes off with the system call, or other far branch, that ends at @end. */
void stream_system_call(struct stream *stream, uint64_t end);
/* Trace goes off before the instruction at @address. */
void stream_interrupt(struct stream *stream, uint64_t address, bool fault);

/*
 * For PT: a turn of a cycle that has no packets ends with the instruction at @source, and the next
 * starts at @target. Returns whether trace is then off, before @target.
 */
bool stream_turn(struct stream *stream, uint64_t source, uint64_t target);

static inline void stream_outcomes(struct stream *stream, uint64_t outcomes)
{
	if (stream->isa == GUEST_X86_64)
		stream->next = pt_encode_outcomes(stream->next, outcomes);
	else
		stream->next = etm_encode_atoms(stream->next, outcomes);
}

/* The same for exactly MOST_OUTCOMES of them. */
static inline void stream_most_outcomes(struct stream *stream, uint64_t outcomes)
{
	if (stream->isa == GUEST_X86_64)
		stream->next = pt_encode_full_tnts(stream->next, outcomes, MOST_OUTCOMES);
	else
		stream_outcomes(stream, outcomes);
}

/* As stream_indirect(), if that is quick. Else it does nothing, and returns false. */
static inline bool stream_near_indirect(struct stream *stream, uint64_t outcomes, uint64_t target)
{
	if (stream->isa != GUEST_X86_64 || !pt_encoder_is_near(&stream->pt, target))
		return false;
	stream->next = pt_encode_near_target(&stream->pt,
					     pt_encode_outcomes(stream->next, outcomes), target);
	return true;
}

/* @outcomes, then an indirect branch to @target. */
static inline void stream_indirect(struct stream *stream, uint64_t outcomes, uint64_t target)
{
	uint8_t *out = stream->next;

	if (stream->isa == GUEST_X86_64)
		out = pt_encode_target(&stream->pt, pt_encode_outcomes(out, outcomes), target);
	else
		out = etm_encode_target(&stream->etm, etm_encode_atoms(out, outcomes << 1 | 1),
					target);
	stream->next = out;
}
