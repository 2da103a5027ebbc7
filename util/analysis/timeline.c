#include "util/analysis/timeline.h"

#include "util/profile/call_stack.h"

#define MAX_WAITING_MARKS 65536

enum mark_type {
	MARK_BEGIN,
	MARK_END,
	MARK_CUT, /* an end, since the trace broke off */
	MARK_GAP,
};

/* What has happened on a track, and has no time yet. */
struct timeline_mark {
	enum mark_type type;
	union {
		enum slice_start how;
		enum gap_kind gap;
	};
	uint64_t position; /* in the thread's instructions */
	const struct function *function;
};

struct track_state {
	struct track track;
	uint64_t instructions; /* that it has run so far */

	ARRAY(bool) has_slice; /* for each frame of its stack */
	size_t slice_depth;    /* how many of them have one */
	size_t root_depth;     /* the frames from the outermost of --graph-function on */

	ARRAY(struct timeline_mark) waiting;
	uint64_t stamp;		 /* the last timestamp */
	uint64_t time, position; /* from which the waiting marks are spread */

	ARRAY(struct slice) open; /* outermost first */
	size_t begun; /* of those have lasted long enough for the sink to hear of them */
};

struct timeline {
	const struct timeline_options *options;
	const struct timeline_sink *sink;
	struct call_filter filter;
	ARRAY(struct track_state) tracks;
	ARRAY(size_t) places; /* in ->tracks, plus one; by the thread's index, plus one */
	uint64_t *origin;
};

static void begin_lasting_slices(const struct timeline *timeline, struct track_state *state,
				 uint64_t time)
{
	const struct timeline_sink *sink = timeline->sink;

	while (state->begun < state->open.count &&
	       time - state->open.items[state->begun].start >= timeline->options->min_duration)
		sink->begin(sink->context, &state->track, &state->open.items[state->begun++]);
}

static void place_mark(const struct timeline *timeline, struct track_state *state,
		       const struct timeline_mark *mark, uint64_t time)
{
	const struct timeline_sink *sink = timeline->sink;

	if (mark->type == MARK_BEGIN) {
		const struct slice slice = { .function = mark->function,
					     .start = time,
					     .position = mark->position,
					     .depth = state->open.count,
					     .how = mark->how };

		array_push(&state->open, slice);
		return;
	}
	begin_lasting_slices(timeline, state, time);
	if (mark->type == MARK_GAP) {
		sink->gap(sink->context, &state->track, time, mark->gap);
		return;
	}

	struct slice *slice = &state->open.items[--state->open.count];

	if (state->begun <= state->open.count)
		return;
	state->begun--;
	slice->end = time;
	slice->instructions = mark->position - slice->position;
	slice->is_cut = mark->type == MARK_CUT;
	sink->end(sink->context, &state->track, slice);
}

static uint64_t unplaced_instructions(const struct track_state *state)
{
	return state->instructions - state->position;
}

/* Places the waiting marks, as if the instructions up to now took @duration. */
static void spread_marks(const struct timeline *timeline, struct track_state *state,
			 uint64_t duration)
{
	uint64_t instructions = max_u64(unplaced_instructions(state), 1);

	array_for_each(mark, &state->waiting) {
		unsigned __int128 done = mark->position - state->position;

		place_mark(timeline, state, mark, state->time + done * duration / instructions);
	}
	state->waiting.count = 0;
	state->time += duration;
	state->position = state->instructions;
}

/* The track of @stack, brought up to date. */
static struct track_state *track_of(struct timeline *timeline, const struct call_stack *stack)
{
	size_t *place =
		array_reach(&timeline->places, stack->thread ? stack->thread->index + 1 : 0);

	if (!*place) {
		const struct track track = { stack->thread, timeline->tracks.count };

		array_push(&timeline->tracks, (struct track_state){ .track = track });
		*place = timeline->tracks.count;
	}

	struct track_state *state = &timeline->tracks.items[*place - 1];

	state->instructions = stack->instructions;
	return state;
}

static void add_mark(struct timeline *timeline, struct track_state *state,
		     struct timeline_mark mark)
{
	mark.position = state->instructions;
	array_push(&state->waiting, mark);
	if (state->waiting.count == MAX_WAITING_MARKS)
		spread_marks(timeline, state, unplaced_instructions(state));
}

static bool gets_slice(const struct timeline *timeline, const struct track_state *state,
		       const struct function *function, unsigned int verdict)
{
	const struct timeline_options *options = timeline->options;

	return verdict & VERDICT_ADMITTED && (state->root_depth || !options->filter.roots) &&
	       state->slice_depth < (options->filter.max_stack ?: UINT64_MAX) &&
	       (!options->image || (function->image && function->image->base == options->image));
}

static void timeline_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct timeline *timeline = context;
	struct track_state *state = track_of(timeline, stack);
	unsigned int verdict = call_filter_verdict(&timeline->filter, frame->function);

	state->root_depth += state->root_depth || verdict & VERDICT_ROOT;
	array_push(&state->has_slice, false);
	if (!gets_slice(timeline, state, frame->function, verdict))
		return;
	*array_last(&state->has_slice) = true;
	state->slice_depth++;
	add_mark(timeline, state,
		 (struct timeline_mark){ .type = MARK_BEGIN,
					 .how = frame->origin == FRAME_FOUND	? SLICE_FOUND :
						frame->origin == FRAME_INFERRED ? SLICE_RETURNED :
										  SLICE_CALLED,
					 .function = frame->function });
}

static void timeline_leave(void *context, struct call_stack *stack, UNUSED struct frame *frame,
			   bool is_cut)
{
	struct track_state *state = track_of(context, stack);

	state->root_depth -= !!state->root_depth;
	if (!state->has_slice.items[--state->has_slice.count])
		return;
	state->slice_depth--;
	add_mark(context, state, (struct timeline_mark){ .type = is_cut ? MARK_CUT : MARK_END });
}

static void timeline_stamp(struct timeline *timeline, struct call_stack *stack,
			   const struct flow_event *event, bool was_running)
{
	struct track_state *state = track_of(timeline, stack);

	if (event->time <= state->stamp)
		return;
	if (!*timeline->origin)
		*timeline->origin = event->time;

	uint64_t time = max_u64(event->time - min_u64(*timeline->origin, event->time), state->time);
	bool kept_running = state->stamp && was_running;

	spread_marks(timeline, state,
		     min_u64(time - state->time,
			     kept_running ? UINT64_MAX : unplaced_instructions(state)));
	state->stamp = event->time;
	state->time = time;
}

static void timeline_before(void *context, struct call_stack *stack, const struct flow_event *event)
{
	/* The time of a gap may be that of its far side, where no slice must reach. */
	if (event->type == FLOW_RUN || event->type == FLOW_GAP || event->type == FLOW_CUT)
		return;
	timeline_stamp(context, stack, event,
		       stack->frames.count && event->type != FLOW_BEGIN &&
			       stack->paused_at == FLOW_NO_ADDRESS);
}

/* A run reaches from one call or return to the next, past any stamps, and has the time of its end.
 */
static void timeline_after(void *context, struct call_stack *stack, const struct flow_event *event)
{
	if (event->type == FLOW_RUN)
		timeline_stamp(context, stack, event, true);
	else if (event->type == FLOW_GAP)
		add_mark(
			context, track_of(context, stack),
			(struct timeline_mark){ .type = MARK_GAP, .gap = gap_kind_of(event->gap) });
}

struct error *timeline_walk(struct profile *profile, const struct timeline_options *options,
			    const struct timeline_sink *sink, uint64_t *origin)
{
	struct timeline timeline = { .options = options,
				     .sink = sink,
				     .origin = origin,
				     .filter = { .options = options->filter,
						 .images = profile->images } };
	const struct call_walk walk = {
		.functions = &profile->functions,
		.observer = { .enter = timeline_enter,
			      .leave = timeline_leave,
			      .context = &timeline },
		.before = timeline_before,
		.after = timeline_after,
		.output = options->output,
	};

	*origin = 0;

	struct error *error = call_walk(profile->session, &walk);

	array_for_each(state, &timeline.tracks) {
		spread_marks(&timeline, state, unplaced_instructions(state));
		sink->end_track(sink->context, &state->track);
		array_deinit(&state->has_slice);
		array_deinit(&state->waiting);
		array_deinit(&state->open);
	}
	if (!error && !(options->output && options->output->errnum))
		call_filter_warn(&timeline.filter, options->notifier);
	call_filter_deinit(&timeline.filter);
	array_deinit(&timeline.tracks);
	array_deinit(&timeline.places);
	return error;
}
