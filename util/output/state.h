/* A thread's state at a snapshot (util/trace/thread_state.h), as text and as JSON. */
#pragma once

#include "util/output/fields.h"
#include "util/output/style.h"
#include "util/session/session.h"

/* Whether the snapshot of @state was taken, and the selection has it, its thread and its time. */
bool state_is_selected(const struct session *session, const struct thread_state *state);
/* The number of the last snapshot that has a selected state; 0 without snapshots. */
uint32_t state_last_snapshot(const struct session *session);

/* Where a frame's instruction is mapped, or NULL. */
const struct region *state_frame_region(const struct session *session,
					const struct thread_state *state,
					const struct state_frame *frame);

/* "waits in read(3, 0x7ffc0000, 512)", "died of SIGSEGV at address 0x8 (not mapped)" or "runs". */
void state_write_activity(struct output *output, const struct session *session,
			  const struct thread_state *state);
/* A few lines, each after @indent spaces. */
void state_write_registers(struct output *output, const struct thread_state *state, int indent);
/* The same for its functions, innermost first. @style must have a width. */
void state_write_stack(struct output *output, const struct session *session,
		       const struct thread_state *state, const struct text_style *style,
		       int indent);

/* All but its thread and its stack, as members of the open object. */
void fields_state(struct fields *fields, const struct session *session,
		  const struct thread_state *state);
/* Each selected state as a row, with its thread and its stack. */
void fields_states(struct fields *fields, const struct session *session);
