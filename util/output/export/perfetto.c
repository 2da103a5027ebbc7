/*
 * A call timeline in the JSON trace event format: a slice for each call, on a track for each
 * thread.
 *
 * A trace has far fewer timestamps than calls. So a thread's marks wait for its next timestamp, and
 * are then spread over the interval by the instructions between them. Where the thread may have
 * been idle for part of it, or no timestamp comes, an instruction takes a nanosecond at most.
 */
#include <inttypes.h>

#include "util/base/escape.h"
#include "util/output/export/export.h"
#include "util/profile/call_stack.h"

#define MAX_WAITING_MARKS 65536
/* More is some hundreds of megabytes, which the viewer may not be able to load. */
#define COMFORTABLE_MARK_COUNT 4000000

enum mark_type {
	MARK_BEGIN,
	MARK_END,
	MARK_CUT, /* an end, since the trace broke off */
	MARK_GAP,
};

struct timeline_mark {
	enum mark_type type;
	uint64_t position; /* in the thread's instructions */
	union {
		const struct function *function; /* that begins */
		uint64_t instructions;		 /* of the call that ends */
		enum gap_kind gap;
	};
};

struct track {
	const struct thread *thread; /* or NULL */
	uint64_t instructions;	     /* that it has run so far */
	ARRAY(struct timeline_mark) waiting;
	uint64_t stamp;		 /* the last timestamp */
	uint64_t time, position; /* from which the waiting marks are spread */
};

struct timeline {
	const struct export_context *export;
	struct fields fields;
	ARRAY(struct track) tracks; /* a stack's cookie is its index here, plus one */
	ARRAY(char *) labels;	    /* by function index, as JSON */
	uint64_t origin;	    /* the first timestamp */
	uint64_t mark_count;
};

static void open_event(struct fields *fields, const struct thread *thread)
{
	fields_break(fields, 0);
	fields_open_row(fields);
	fields_number(fields, "pid", thread && thread->pid > 0 ? thread->pid : 0);
	fields_number(fields, "tid", thread && thread->tid > 0 ? thread->tid : 0);
}

static void write_timestamp(struct fields *fields, uint64_t ns)
{
	struct output *output = fields->output;

	fields_start(fields, "ts");
	output_decimal(output, ns / NS_PER_US, 0);
	output_char(output, '.');
	for (uint64_t unit = NS_PER_US / 10; unit; unit /= 10)
		output_char(output, (char)('0' + ns / unit % 10));
}

static const char *timeline_label(struct timeline *timeline, const struct function *function)
{
	char **label = array_reach(&timeline->labels, function->index);

	if (!*label) {
		AUTO_FREE char *name = function_label(function);
		CLEANUP(output_close_memory) struct output json;

		output_open_memory(&json);
		escape_json(&json, name);
		*label = xstrdup(output_text(&json));
	}
	return *label;
}

static void timeline_write_mark(struct timeline *timeline, const struct track *track,
				const struct timeline_mark *mark, uint64_t time)
{
	struct fields *fields = &timeline->fields;

	open_event(fields, track->thread);
	write_timestamp(fields, time);
	if (mark->type == MARK_BEGIN) {
		fields_string(fields, "ph", "B");
		fields_start(fields, "name");
		output_string(fields->output, timeline_label(timeline, mark->function));
	} else if (mark->type == MARK_GAP) {
		AUTO_FREE char *name = xasprintf("gap: %s", gap_kind_name(mark->gap));

		fields_string(fields, "ph", "i");
		fields_string(fields, "s", "t");
		fields_string(fields, "name", name);
	} else {
		fields_string(fields, "ph", "E");
		fields_open(fields, "args", '{');
		fields_number(fields, "instructions", mark->instructions);
		if (mark->type == MARK_CUT)
			fields_bool(fields, "cut", true);
		fields_close(fields, '}');
	}
	fields_close_row(fields);
	timeline->mark_count++;
}

static uint64_t track_instructions(const struct track *track)
{
	return track->instructions - track->position;
}

/* Writes the waiting marks, as if the instructions up to now took @duration. */
static void timeline_spread(struct timeline *timeline, struct track *track, uint64_t duration)
{
	uint64_t instructions = max_u64(track_instructions(track), 1);

	array_for_each(mark, &track->waiting) {
		unsigned __int128 done = mark->position - track->position;

		timeline_write_mark(timeline, track, mark,
				    track->time + done * duration / instructions);
	}
	track->waiting.count = 0;
	track->time += duration;
	track->position = track->instructions;
}

/* The track of @stack, brought up to date. */
static struct track *timeline_track(struct timeline *timeline, struct call_stack *stack)
{
	if (!stack->cookie) {
		array_push(&timeline->tracks, (struct track){ .thread = stack->thread });
		stack->cookie = timeline->tracks.count;
	}

	struct track *track = &timeline->tracks.items[stack->cookie - 1];

	track->instructions = stack->instructions;
	return track;
}

static void timeline_mark(struct timeline *timeline, struct call_stack *stack,
			  struct timeline_mark mark)
{
	struct track *track = timeline_track(timeline, stack);

	mark.position = stack->instructions;
	array_push(&track->waiting, mark);
	if (track->waiting.count == MAX_WAITING_MARKS)
		timeline_spread(timeline, track, track_instructions(track));
}

static void timeline_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct timeline *timeline = context;

	if (export_has_image(timeline->export, frame->function->image))
		timeline_mark(
			timeline, stack,
			(struct timeline_mark){ .type = MARK_BEGIN, .function = frame->function });
}

static void timeline_leave(void *context, struct call_stack *stack, struct frame *frame,
			   bool is_cut)
{
	struct timeline *timeline = context;

	if (export_has_image(timeline->export, frame->function->image))
		timeline_mark(timeline, stack,
			      (struct timeline_mark){ .type = is_cut ? MARK_CUT : MARK_END,
						      .instructions = stack->instructions -
								      frame->instructions });
}

static void timeline_stamp(void *context, struct call_stack *stack, const struct flow_event *event)
{
	/* The time of a gap may be that of its far side, where no slice must reach. */
	if (event->type == FLOW_GAP || event->type == FLOW_CUT)
		return;

	struct timeline *timeline = context;
	struct track *track = timeline_track(timeline, stack);

	if (event->time <= track->stamp)
		return;
	if (!timeline->origin)
		timeline->origin = event->time;

	uint64_t time = max_u64(event->time - min_u64(timeline->origin, event->time), track->time);
	bool kept_running = track->stamp && stack->frames.count && event->type != FLOW_BEGIN &&
			    stack->paused_at == FLOW_NO_ADDRESS;

	timeline_spread(
		timeline, track,
		min_u64(time - track->time, kept_running ? UINT64_MAX : track_instructions(track)));
	track->stamp = event->time;
	track->time = time;
}

static void timeline_mark_gap(void *context, struct call_stack *stack,
			      const struct flow_event *event)
{
	if (event->type == FLOW_GAP)
		timeline_mark(
			context, stack,
			(struct timeline_mark){ .type = MARK_GAP, .gap = gap_kind_of(event->gap) });
}

/* A metadata event, whose argument is the name of @thread, or else a rank that puts it last. */
static void write_metadata(struct fields *fields, const char *name, const struct thread *thread)
{
	open_event(fields, thread);
	fields_string(fields, "ph", "M");
	fields_string(fields, "name", name);
	fields_open(fields, "args", '{');
	if (thread)
		fields_string(fields, "name", thread_comm(thread, UINT64_MAX));
	else
		fields_number(fields, "sort_index", 1);
	fields_close(fields, '}');
	fields_close_row(fields);
}

static void timeline_finish(struct timeline *timeline)
{
	const struct export_context *export = timeline->export;
	struct fields *fields = &timeline->fields;
	AUTO_FREE char *origin = xasprintf("%" PRIu64, timeline->origin);

	array_for_each(track, &timeline->tracks) {
		const struct thread *thread = track->thread;

		timeline_spread(timeline, track, track_instructions(track));
		array_deinit(&track->waiting);
		if (thread)
			write_metadata(fields, "thread_name", thread);
		if (thread && thread->pid == thread->tid)
			write_metadata(fields, "process_name", thread);
	}
	output_char(export->output, '\n');
	fields_close(fields, ']');
	fields_open(fields, "otherData", '{');
	fields_string(fields, "first_ns", origin);
	fields_close(fields, '}');
	fields_finish(fields);
	if (!timeline->origin)
		notify(export->notifier,
		       "the trace has no time, so a nanosecond in the timeline is one instruction");
	if (timeline->mark_count > COMFORTABLE_MARK_COUNT)
		notify(export->notifier,
		       "%s events may be too many for the viewer; select fewer with --time or --dso",
		       format_count(timeline->mark_count).text);
}

struct error *perfetto_write(const struct export_context *export)
{
	struct timeline timeline = { .export = export,
				     .fields = fields_document(export->output, FIELDS_JSON) };
	const struct call_walk walk = {
		.functions = &export->profile->functions,
		.observer = { timeline_enter, timeline_leave, &timeline },
		.before = timeline_stamp,
		.after = timeline_mark_gap,
		.output = export->output,
	};

	fields_string(&timeline.fields, "displayTimeUnit", "ns");
	fields_open(&timeline.fields, "traceEvents", '[');
	write_metadata(&timeline.fields, "process_sort_index", NULL);

	struct error *error = call_walk(export->profile->session, &walk);

	timeline_finish(&timeline);
	array_for_each(label, &timeline.labels)
		free(*label);
	array_deinit(&timeline.labels);
	array_deinit(&timeline.tracks);
	return error;
}
