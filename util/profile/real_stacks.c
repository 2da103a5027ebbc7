#include "util/profile/real_stacks.h"

/* A deeper one only loses its outermost callers. */
#define MOST_FRAMES 4096

static struct real_stack real_stack_of(const struct thread_state *state,
				       struct digest_reader *reader)
{
	struct code_view view =
		machine_view(reader->input->session->machine, state->pid, state->time);
	struct real_stack stack = { 0 };

	array_for_each(frame, &state->frames) {
		const struct region *region = code_view_find(&view, state_frame_site(frame));

		if (!region)
			break;

		struct call_place place = { region_offset(region, state_frame_site(frame)),
					    region->image->index };
		const struct function *function = digest_reader_function_at(reader, &place);

		for (uint32_t i = 0; i < frame->count && stack.functions.count < MOST_FRAMES; i++)
			array_push(&stack.functions, function);
	}
	return stack;
}

void real_stacks_init(struct real_stacks *stacks, struct digest_reader *reader)
{
	const struct session *session = reader->input->session;

	*stacks = (struct real_stacks){ 0 };
	if (!session || session->options->selection.times.count)
		return;

	uint32_t chosen = session->options->selection.snapshot;

	array_for_each(state, &session->recording.states) {
		const struct thread *thread =
			machine_thread(session->machine, state->tid, state->time);

		if (!thread || !state->snapshot || (chosen && state->snapshot != chosen))
			continue;

		typeof(stacks->threads.items) own =
			array_reach(&stacks->threads, thread->index + 1);

		array_push(own, real_stack_of(state, reader));
	}
}

void real_stacks_deinit(struct real_stacks *stacks)
{
	array_for_each(thread, &stacks->threads) {
		array_for_each(stack, thread)
			array_deinit(&stack->functions);
		array_deinit(thread);
	}
	array_deinit(&stacks->threads);
}

/* How many frames of @real are those of @shadow, or 0. A chain of tail calls has one real frame. */
static size_t count_shared_frames(const struct real_stack *real, const struct call_stack *shadow)
{
	const struct frame *frames = shadow->frames.items;
	size_t shared = 0;

	for (size_t count = shadow->frames.count; count;
	     count = frames_chain_start(frames, count)) {
		if (shared == real->functions.count ||
		    real->functions.items[shared++] != frames[count - 1].function)
			return 0;
	}
	return shared;
}

size_t real_stacks_find_callers(const struct real_stacks *stacks, uint32_t thread,
				const struct call_stack *shadow,
				const struct function *const **callers)
{
	const struct function *const *agreed = NULL;
	size_t count = 0;

	if (thread >= stacks->threads.count)
		return 0;
	array_for_each(real, &stacks->threads.items[thread]) {
		size_t shared = count_shared_frames(real, shadow), same = 0;

		if (!shared)
			continue;

		const struct function *const *outer = real->functions.items + shared;
		size_t outer_count = real->functions.count - shared;

		if (!agreed) {
			agreed = outer;
			count = outer_count;
		}
		while (same < min_u64(count, outer_count) && agreed[same] == outer[same])
			same++;
		count = same;
	}
	*callers = agreed;
	return count;
}
