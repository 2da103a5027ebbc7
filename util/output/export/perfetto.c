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
#include "util/output/export/formats.h"
#include "util/output/export/names.h"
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

struct mark {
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
	ARRAY(struct mark) waiting;
	uint64_t stamp;		 /* the last timestamp */
	uint64_t time, position; /* from which the waiting marks are spread */
};

struct timeline {
	const struct export_context *export;
	ARRAY(struct track) tracks; /* a stack's cookie is its index here, plus one */
	ARRAY(char *) labels;	    /* by function index */
	uint64_t origin;	    /* the first timestamp */
	uint64_t mark_count;
};

static void write_ids(struct output *output, const struct thread *thread)
{
	output_string(output, ",\n{\"pid\":");
	output_decimal(output, thread && thread->pid > 0 ? thread->pid : 0, 0);
	output_string(output, ",\"tid\":");
	output_decimal(output, thread && thread->tid > 0 ? thread->tid : 0, 0);
}

static void write_microseconds(struct output *output, uint64_t ns)
{
	output_decimal(output, ns / NS_PER_US, 0);
	output_char(output, '.');
	for (uint64_t unit = NS_PER_US / 10; unit; unit /= 10)
		output_char(output, (char)('0' + ns / unit % 10));
}

static const char *timeline_label(struct timeline *timeline, const struct function *function)
{
	char **label = array_reach(&timeline->labels, function->index);

	if (!*label)
		*label = export_label(function);
	return *label;
}

static void timeline_write_mark(struct timeline *timeline, const struct track *track,
				const struct mark *mark, uint64_t time)
{
	struct output *output = timeline->export->output;

	write_ids(output, track->thread);
	output_string(output, ",\"ts\":");
	write_microseconds(output, time);
	if (mark->type == MARK_BEGIN) {
		output_string(output, ",\"ph\":\"B\",\"name\":");
		escape_json(output, timeline_label(timeline, mark->function));
	} else if (mark->type == MARK_GAP) {
		output_printf(output, ",\"ph\":\"i\",\"s\":\"t\",\"name\":\"gap: %s\"",
			      gap_kind_name(mark->gap));
	} else {
		output_string(output, ",\"ph\":\"E\",\"args\":{\"instructions\":");
		output_decimal(output, mark->instructions, 0);
		output_string(output, mark->type == MARK_CUT ? ",\"cut\":true}" : "}");
	}
	output_char(output, '}');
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

static void timeline_mark(struct timeline *timeline, struct call_stack *stack, struct mark mark)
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
		timeline_mark(timeline, stack,
			      (struct mark){ .type = MARK_BEGIN, .function = frame->function });
}

static void timeline_leave(void *context, struct call_stack *stack, struct frame *frame,
			   bool is_cut)
{
	struct timeline *timeline = context;

	if (export_has_image(timeline->export, frame->function->image))
		timeline_mark(
			timeline, stack,
			(struct mark){ .type = is_cut ? MARK_CUT : MARK_END,
				       .instructions = stack->instructions - frame->instructions });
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
		timeline_mark(context, stack,
			      (struct mark){ .type = MARK_GAP, .gap = gap_kind_of(event->gap) });
}

static void write_track_name(struct output *output, const char *kind, const struct thread *thread)
{
	write_ids(output, thread);
	output_printf(output, ",\"ph\":\"M\",\"name\":\"%s_name\",\"args\":{\"name\":", kind);
	escape_json(output, thread_comm(thread, UINT64_MAX));
	output_string(output, "}}");
}

static void timeline_finish(struct timeline *timeline)
{
	const struct export_context *export = timeline->export;

	array_for_each(track, &timeline->tracks) {
		const struct thread *thread = track->thread;

		timeline_spread(timeline, track, track_instructions(track));
		array_deinit(&track->waiting);
		if (thread)
			write_track_name(export->output, "thread", thread);
		if (thread && thread->pid == thread->tid)
			write_track_name(export->output, "process", thread);
	}
	output_printf(export->output, "\n],\"otherData\":{\"first_ns\":\"%" PRIu64 "\"}}\n",
		      timeline->origin);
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
	struct timeline timeline = { .export = export };
	const struct call_walk walk = {
		.functions = &export->profile->functions,
		.observer = { timeline_enter, timeline_leave, &timeline },
		.before = timeline_stamp,
		.after = timeline_mark_gap,
		.output = export->output,
	};

	/* With this first event, every other can begin with its comma. */
	output_string(
		export->output,
		"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
		"{\"pid\":0,\"tid\":0,\"ph\":\"M\",\"name\":\"process_sort_index\",\"args\":{\"sort_index\":1}}");

	struct error *error = call_walk(export->profile->session, &walk);

	timeline_finish(&timeline);
	array_for_each(label, &timeline.labels)
		free(*label);
	array_deinit(&timeline.labels);
	array_deinit(&timeline.tracks);
	return error;
}
