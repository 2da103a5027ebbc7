#include "arch/software/stream.h"

void stream_time(struct stream *stream, uint64_t time)
{
	if (stream->isa == GUEST_X86_64)
		stream->next = pt_encode_time(stream->next, time);
	else
		stream->next = etm_encode_time(&stream->etm, stream->next, time);
}

/* perf can lose what the very last packet of a piece of ETM trace has to say. */
void stream_end_piece(struct stream *stream)
{
	if (stream_cuts_at_sync(stream->isa))
		stream->next = etm_encode_filler(stream->next);
}

void stream_resume(struct stream *stream, uint64_t time, uint64_t address, bool sync)
{
	uint8_t *out = stream->next;

	if (stream->isa == GUEST_X86_64) {
		out = sync ? pt_encode_idle_sync(&stream->pt, out, time) :
			     pt_encode_time(out, time);
		out = pt_encode_enable(&stream->pt, out, address);
	} else {
		out = etm_encode_time(&stream->etm, etm_encode_sync(&stream->etm, out), time);
		out = etm_encode_position(&stream->etm, etm_encode_trace_on(out), address);
	}
	stream->next = out;
}

void stream_sync(struct stream *stream, uint64_t time, uint64_t address)
{
	uint8_t *out = stream->next;

	if (stream->isa == GUEST_X86_64) {
		out = pt_encode_sync(&stream->pt, out, time, address);
	} else {
		out = etm_encode_time(&stream->etm, etm_encode_sync(&stream->etm, out), time);
		out = etm_encode_position(&stream->etm, out, address);
	}
	stream->next = out;
}

void stream_system_call(struct stream *stream, uint64_t end)
{
	if (stream->isa == GUEST_X86_64)
		stream->next = pt_encode_disable(stream->next);
	else
		stream->next =
			etm_encode_exception(&stream->etm, stream->next, ETM_EXCEPTION_CALL, end);
}

void stream_interrupt(struct stream *stream, uint64_t address, bool fault)
{
	enum etm_exception type = fault ? ETM_EXCEPTION_DATA_FAULT : ETM_EXCEPTION_IRQ;

	if (stream->isa == GUEST_X86_64)
		stream->next = pt_encode_interrupt(&stream->pt, stream->next, address);
	else
		stream->next = etm_encode_exception(&stream->etm, stream->next, type, address);
}

/*
 * A decoder stops at an address when it first gets there, so it takes two addresses to lead it
 * around a cycle. A branch to itself has only one, and is written as an asynchronous branch.
 */
bool stream_turn(struct stream *stream, uint64_t source, uint64_t target)
{
	struct pt_encoder *pt = &stream->pt;

	if (source == target) {
		stream->next = pt_encode_target(
			pt, pt_encode_whole_ip(pt, stream->next, PT_OP_FUP, source), target);
		return false;
	}
	stream->next = pt_encode_enable(pt, pt_encode_interrupt(pt, stream->next, source), source);
	stream->next = pt_encode_interrupt(pt, stream->next, target);
	return true;
}
