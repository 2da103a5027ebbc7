/*
 * Runs libipt's two decoders over a stream. Any decoding error ends the tool, so what it prints
 * is about the whole trace.
 *
 * The loops are inline so that they call their visitors directly: the benchmark times one.
 */
#pragma once

#include <inttypes.h>

#include "tests/oracle/libipt/recording.h"
#include "tests/oracle/tool.h"

#define DECODE_LOOP static inline __attribute__((always_inline))

typedef void instruction_visitor(void *context, const struct pt_insn *instruction);
typedef void block_visitor(void *context, const struct pt_block *block);
typedef void event_visitor(void *context, const struct pt_event *event);

static inline void check_end(int status, const struct stream *stream, uint64_t offset)
{
	if (status != -pte_eos)
		errx(1, "thread %d, CPU %d, at byte %" PRIu64 ": %s", stream->key.tid,
		     stream->key.cpu, offset, pt_errstr(pt_errcode(status)));
}

DECODE_LOOP void decode_instructions(const struct recording *recording, const struct stream *stream,
				     instruction_visitor *visit, event_visitor *visit_event,
				     void *context)
{
	struct pt_config config = recording_config(recording, stream);
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
	struct address_space space;
	uint64_t offset = 0;

	address_space_init(&space, recording, stream, pt_insn_get_image(decoder));

	int status = pt_insn_sync_forward(decoder);

	while (status >= 0) {
		struct pt_insn instruction = { .iclass = ptic_error };
		struct pt_event event;

		if (!(status & pts_event_pending)) {
			status = pt_insn_next(decoder, &instruction, sizeof(instruction));
			if (instruction.iclass != ptic_error)
				visit(context, &instruction);
			continue;
		}
		status = pt_insn_event(decoder, &event, sizeof(event));
		if (status >= 0) {
			address_space_update(&space, &event);
			visit_event(context, &event);
		}
	}
	pt_insn_get_offset(decoder, &offset);
	check_end(status, stream, offset);
	pt_insn_free_decoder(decoder);
}

/* @visit_event may be NULL. */
DECODE_LOOP void decode_blocks(const struct recording *recording, const struct stream *stream,
			       block_visitor *visit, event_visitor *visit_event, void *context)
{
	struct pt_config config = recording_config(recording, stream);
	struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&config);
	struct address_space space;
	uint64_t offset = 0;

	address_space_init(&space, recording, stream, pt_blk_get_image(decoder));

	int status = pt_blk_sync_forward(decoder);

	while (status >= 0) {
		struct pt_block block;
		struct pt_event event;

		if (!(status & pts_event_pending)) {
			block.ninsn = 0;
			status = pt_blk_next(decoder, &block, sizeof(block));
			if (block.ninsn)
				visit(context, &block);
			continue;
		}
		status = pt_blk_event(decoder, &event, sizeof(event));
		if (status >= 0) {
			address_space_update(&space, &event);
			if (visit_event)
				visit_event(context, &event);
		}
	}
	pt_blk_get_offset(decoder, &offset);
	check_end(status, stream, offset);
	pt_blk_free_decoder(decoder);
}
