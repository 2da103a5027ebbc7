#include "util/analysis/call_walk.h"

#include "util/session/stream.h"

#define ITEMS_PER_UPDATE 1024

static inline void call_walk_take(const struct call_walk *walk, struct call_stacks *stacks,
				  const struct flow_event *event)
{
	if (walk->before)
		walk->before(walk->observer.context, call_stacks_of(stacks, event->thread), event);
	call_stacks_take(stacks, event);
	if (walk->after)
		walk->after(walk->observer.context, call_stacks_of(stacks, event->thread), event);
}

static struct error *call_walk_stream(const struct call_walk *walk, struct stream *stream,
				      struct call_stacks *stacks)
{
	const struct progress_listener *listener = walk->listener;

	for (uint64_t items = 1; !walk->output || !walk->output->errnum; items++) {
		const struct stream_item *item;

		TRY(stream_next(stream, &item));
		if (!item)
			break;
		for (size_t i = 0; i < item->count; i++)
			call_walk_take(walk, stacks, &item->events[i]);
		if (listener && items % ITEMS_PER_UPDATE == 0)
			listener->update(listener->context, stacks->instructions, listener->total);
	}
	return NULL;
}

static enum flow_detail call_walk_detail(const struct call_walk *walk)
{
	if (walk->every_branch)
		return FLOW_BRANCHES;
	return walk->before || walk->after ? FLOW_CALLS : FLOW_CALL_SERIES;
}

struct error *call_walk(struct session *session, const struct call_walk *walk)
{
	const struct stream_options options = {
		.detail = call_walk_detail(walk),
		.coarse_time = walk->coarse_time,
	};
	struct call_stacks stacks;
	struct stream *stream;

	TRY(stream_open(session, &options, &stream));
	call_stacks_init(&stacks, walk->functions, &walk->observer);

	struct error *error = call_walk_stream(walk, stream, &stacks);

	call_stacks_finish(&stacks);
	call_stacks_deinit(&stacks);
	stream_close(stream);
	return error;
}
