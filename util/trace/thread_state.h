/*
 * A thread as the recorder found it at a snapshot, or when a signal ended its process. Only the
 * native unit records this, so the thread is x86-64's.
 */
#pragma once

#include "util/base/array.h"
#include "util/perfdata/note.h"

/* The general registers come first, in the order of their encoding. */
enum {
	STATE_GENERAL_REGISTERS = 16,
	STATE_PC = STATE_GENERAL_REGISTERS,
	STATE_FLAGS,
	STATE_REGISTERS
};

/* A frame of the real stack, or several equal ones in a row. */
struct state_frame {
	uint64_t address;
	uint32_t count;
	bool is_return_address; /* else the thread was stopped at that instruction */
};

struct thread_state {
	uint32_t snapshot; /* or 0, in a recording without them */
	uint64_t time;
	int32_t pid, tid;
	int64_t system_call; /* the number of the one that it was in, or -1 */
	int signal;	     /* that it took and its process died of, or 0 */
	int signal_code;
	uint64_t fault_address;
	uint64_t registers[STATE_REGISTERS];
	ARRAY(struct state_frame) frames; /* innermost first; never empty */
	bool is_whole_stack;
};

void thread_state_init(struct thread_state *state, const struct note_state *note);
void thread_state_deinit(struct thread_state *state);

/* An address inside the instruction that the frame is at. A call may be its function's last. */
static inline uint64_t state_frame_site(const struct state_frame *frame)
{
	return frame->address - frame->is_return_address;
}
