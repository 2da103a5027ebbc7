/* The timeline of calls in the JSON trace event format. */
#include <inttypes.h>

#include "util/analysis/timeline.h"
#include "util/base/escape.h"
#include "util/output/export/export.h"

/* More is some hundreds of megabytes, which the viewer may not be able to load. */
#define COMFORTABLE_EVENT_COUNT 4000000

struct perfetto {
	struct fields fields;
	ARRAY(char *) labels; /* by function index, as JSON */
	uint64_t event_count;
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

static const char *perfetto_label(struct perfetto *perfetto, const struct function *function)
{
	char **label = array_reach(&perfetto->labels, function->index);

	if (!*label) {
		AUTO_FREE char *name = function_label(function);
		CLEANUP(output_close_memory) struct output json;

		output_open_memory(&json);
		escape_json(&json, name);
		*label = xstrdup(output_text(&json));
	}
	return *label;
}

static struct fields *open_timed_event(struct perfetto *perfetto, const struct track *track,
				       uint64_t time, const char *phase)
{
	struct fields *fields = &perfetto->fields;

	open_event(fields, track->thread);
	write_timestamp(fields, time);
	fields_string(fields, "ph", phase);
	perfetto->event_count++;
	return fields;
}

static void perfetto_begin(void *context, const struct track *track, const struct slice *slice)
{
	struct fields *fields = open_timed_event(context, track, slice->start, "B");

	fields_start(fields, "name");
	output_string(fields->output, perfetto_label(context, slice->function));
	fields_close_row(fields);
}

static void perfetto_end(void *context, const struct track *track, const struct slice *slice)
{
	struct fields *fields = open_timed_event(context, track, slice->end, "E");

	fields_open(fields, "args", '{');
	fields_number(fields, "instructions", slice->instructions);
	if (slice->is_cut)
		fields_bool(fields, "cut", true);
	fields_close(fields, '}');
	fields_close_row(fields);
}

static void perfetto_gap(void *context, const struct track *track, uint64_t time,
			 enum gap_kind kind)
{
	struct fields *fields = open_timed_event(context, track, time, "i");
	AUTO_FREE char *name = xasprintf("gap: %s", gap_kind_name(kind));

	fields_string(fields, "s", "t");
	fields_string(fields, "name", name);
	fields_close_row(fields);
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

static void perfetto_end_track(void *context, const struct track *track)
{
	struct perfetto *perfetto = context;
	const struct thread *thread = track->thread;

	if (thread)
		write_metadata(&perfetto->fields, "thread_name", thread);
	if (thread && thread->pid == thread->tid)
		write_metadata(&perfetto->fields, "process_name", thread);
}

static void write_ending(struct fields *fields, uint64_t origin)
{
	AUTO_FREE char *text = xasprintf("%" PRIu64, origin);

	output_char(fields->output, '\n');
	fields_close(fields, ']');
	fields_open(fields, "otherData", '{');
	fields_string(fields, "first_ns", text);
	fields_close(fields, '}');
	fields_finish(fields);
}

struct error *perfetto_write(const struct export_context *export)
{
	struct perfetto perfetto = { .fields = fields_document(export->output, FIELDS_JSON) };
	const struct timeline_sink sink = { perfetto_begin, perfetto_end, perfetto_gap,
					    perfetto_end_track, &perfetto };
	const struct timeline_options options = {
		.filter = export->calls,
		.image = export->dso,
		.min_duration = export->min_duration,
		.output = export->output,
		.notifier = export->notifier,
	};
	uint64_t origin;

	fields_string(&perfetto.fields, "displayTimeUnit", "ns");
	fields_open(&perfetto.fields, "traceEvents", '[');
	write_metadata(&perfetto.fields, "process_sort_index", NULL);

	struct error *error = timeline_walk(export->profile, &options, &sink, &origin);

	write_ending(&perfetto.fields, origin);
	if (!origin)
		notify(export->notifier,
		       "the trace has no time, so a nanosecond in the timeline is one instruction");
	if (perfetto.event_count > COMFORTABLE_EVENT_COUNT)
		notify(export->notifier,
		       "%s events may be too many for the viewer\n"
		       "select fewer with --min-duration, --max-stack, --graph-function or --time",
		       format_count(perfetto.event_count).text);
	array_for_each(label, &perfetto.labels)
		free(*label);
	array_deinit(&perfetto.labels);
	return error;
}
