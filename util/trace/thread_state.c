#include "util/trace/thread_state.h"

#include "util/base/cursor.h"

static void take_frames(struct thread_state *state, struct cursor words)
{
	for (uint64_t room = NOTE_STATE_MOST_FRAMES; cursor_left(&words) >= 2 * sizeof(uint64_t);) {
		uint64_t address = cursor_u64(&words), run = cursor_u64(&words);
		uint64_t count = run >> 1;

		if (!count || count > room) {
			state->is_whole_stack = false;
			return;
		}
		room -= count;
		array_push(&state->frames, (struct state_frame){ address, count, run & 1 });
	}
}

void thread_state_init(struct thread_state *state, const struct note_state *note)
{
	struct cursor registers = cursor_over(note->registers.bytes, note->registers.size);

	*state = (struct thread_state){ .snapshot = note->snapshot,
					.time = note->time,
					.pid = note->pid,
					.tid = note->tid,
					.system_call = note->system_call,
					.signal = note->signal,
					.signal_code = note->signal_code,
					.fault_address = note->fault_address,
					.is_whole_stack = note->is_whole_stack };
	for (size_t i = 0; i < STATE_REGISTERS; i++)
		state->registers[i] = cursor_u64(&registers);
	take_frames(state, cursor_over(note->frames.bytes, note->frames.size));
	if (!state->frames.count)
		array_push(&state->frames,
			   (struct state_frame){ state->registers[STATE_PC], 1, false });
}

void thread_state_deinit(struct thread_state *state)
{
	array_deinit(&state->frames);
}
