/*
 * The call chain of a sample. With '--call-graph dwarf' the kernel leaves out the part in user
 * space, and saves the registers and the top of the stack instead. That part is unwound here.
 */
#pragma once

#include "util/image/unwind.h"
#include "util/session/session.h"

/* A zeroed one is ready for use. */
struct sample_chain {
	ARRAY(uint64_t) words;
	ARRAY(struct unwind_frame) frames;
	enum unwind_end end; /* of the last chain; UNWIND_COMPLETE unless it was unwound */
};

void sample_chain_deinit(struct sample_chain *chain);

/* Whether the samples of @event have what it takes to unwind them, and no other user chain. */
bool event_is_unwound(const struct perfdata_event *event);

/*
 * The chain of @record in the form of its ->callchain, until the next call. Each unwound frame is
 * an address inside its instruction, as perf shows it, and so follows a mark of its own.
 */
struct cursor sample_chain_read(struct sample_chain *chain, const struct session *session,
				const struct code_view *view, const struct perfdata_record *record);
