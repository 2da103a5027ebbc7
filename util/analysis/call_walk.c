#include "util/analysis/call_walk.h"

#include "util/session/stream.h"

#define ITEMS_PER_UPDATE 1024

static struct error *call_walk_stream(struct stream *stream, struct call_stacks *stacks,
				      const struct progress_listener *listener)
{
	for (uint64_t items = 1;; items++) {
		const struct stream_item *item;

		TRY(stream_next(stream, &item));
		if (!item)
			return NULL;
		for (size_t i = 0; i < item->count; i++)
			call_stacks_take(stacks, &item->events[i]);
		if (listener && items % ITEMS_PER_UPDATE == 0)
			listener->update(listener->context, stacks->instructions, listener->total);
	}
}

struct error *call_walk(struct session *session, struct function_table *functions,
			const struct call_observer *observer,
			const struct progress_listener *listener)
{
	struct call_stacks stacks;
	struct stream *stream;

	TRY(stream_open(session,
			&(struct stream_options){ .detail = FLOW_CALLS, .coarse_time = true },
			&stream));
	call_stacks_init(&stacks, functions, observer);
	stacks.outlasts_cuts = session->recording.mode == RECORDING_FULL;

	struct error *error = call_walk_stream(stream, &stacks, listener);

	call_stacks_finish(&stacks);
	call_stacks_deinit(&stacks);
	stream_close(stream);
	return error;
}
