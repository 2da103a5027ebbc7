#include "util/output/script/filter.h"

#include <inttypes.h>

#include "util/profile/call_stack.h"

/* A thread's place inside a "root": a call that --graph-function or --call-at has chosen. */
struct root_call {
	size_t frames;	      /* from the outermost root on; 0 outside */
	bool is_new;	      /* ->caller_depth is still to be set */
	bool has_ended;	      /* the last event ended the root; its branch is still shown */
	int64_t caller_depth; /* the depth of the lines of its caller */
};

struct line_filter {
	struct printer printer;
	struct printer *next;
	struct call_filter calls;
	uint64_t call_at;
	bool chooses_calls, has_chosen, limits_depth;
	struct function_table functions;
	struct call_stacks stacks;
	ARRAY(struct root_call) threads; /* by index + 1; the first is that of an unknown thread */
};

static struct root_call *root_call_of(struct line_filter *filter, const struct thread *thread)
{
	return array_reach(&filter->threads, thread ? thread->index + 1 : 0);
}

static bool is_root(struct line_filter *filter, const struct call_stack *stack,
		    const struct frame *frame)
{
	if (filter->calls.options.roots &&
	    !(call_filter_verdict(&filter->calls, frame->function) & VERDICT_ROOT))
		return false;
	return !filter->call_at || stack->instructions == filter->call_at;
}

static void filter_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct line_filter *filter = context;
	struct root_call *call = root_call_of(filter, stack->thread);

	if (call->frames) {
		call->frames++;
	} else if (is_root(filter, stack, frame)) {
		call->frames = 1;
		call->is_new = filter->has_chosen = true;
	}
}

static void filter_leave(void *context, struct call_stack *stack, UNUSED struct frame *frame,
			 UNUSED bool is_cut)
{
	struct root_call *call = root_call_of(context, stack->thread);

	if (call->frames)
		call->has_ended = !--call->frames;
}

void line_filter_take(struct line_filter *filter, const struct flow_event *event)
{
	if (!filter->chooses_calls)
		return;
	root_call_of(filter, event->thread)->has_ended = false;
	call_stacks_take(&filter->stacks, event);
}

static unsigned int verdict_at(struct line_filter *filter, struct mapped_address place)
{
	return call_filter_verdict(&filter->calls,
				   function_at(&filter->functions, place.region, place.address));
}

/* A recorded sample may have no trace around it. */
static bool sample_has_root(struct line_filter *filter, const struct line *line)
{
	array_for_each(place, &line->stacks->callchain) {
		if (verdict_at(filter, *place) & VERDICT_ROOT)
			return true;
	}
	return verdict_at(filter, line->from) & VERDICT_ROOT;
}

static bool is_in_root(struct line_filter *filter, struct root_call *call, const struct line *line)
{
	if (line->kind == LINE_SAMPLE)
		return call->frames || (!filter->call_at && sample_has_root(filter, line));
	if (call->is_new && line->kind == LINE_BRANCH) {
		call->is_new = false;
		call->caller_depth = (int64_t)line->depth - 1 - !!(line->flags & FLAG_RETURN);
	}
	return call->frames || (call->has_ended && line->kind == LINE_BRANCH);
}

static bool filter_admits(struct line_filter *filter, const struct line *line)
{
	const struct call_filter_options *options = &filter->calls.options;
	struct root_call *call = root_call_of(filter, line->thread);

	if (filter->chooses_calls && !is_in_root(filter, call, line))
		return false;
	if (!(verdict_at(filter, line->from) & VERDICT_ADMITTED))
		return false;
	return !filter->limits_depth || line->kind == LINE_SAMPLE ||
	       line->depth - call->caller_depth <= (int64_t)options->max_stack;
}

static void filter_line(struct printer *printer, const struct line *line)
{
	struct line_filter *filter = container_of(printer, struct line_filter, printer);

	if (line->kind == LINE_GAP || filter_admits(filter, line))
		print_line(filter->next, line);
}

static void filter_record(struct printer *printer, const struct perfdata_record *record)
{
	struct printer *next = container_of(printer, struct line_filter, printer)->next;

	next->ops->record(next, record);
}

static void filter_finish(struct printer *printer)
{
	struct line_filter *filter = container_of(printer, struct line_filter, printer);

	filter->next->ops->finish(filter->next);
	call_stacks_deinit(&filter->stacks);
	function_table_deinit(&filter->functions);
	call_filter_deinit(&filter->calls);
	array_deinit(&filter->threads);
	free(filter);
}

struct line_filter *line_filter_create(struct printer *next, const struct script_options *options,
				       const struct image_set *images,
				       const struct recording *recording)
{
	static const struct printer_ops ops = { .line = filter_line,
						.record = filter_record,
						.finish = filter_finish };
	struct line_filter *filter = xcalloc(1, sizeof(*filter));

	filter->printer.ops = &ops;
	filter->next = next;
	filter->calls.options = options->filter;
	filter->calls.images = images;
	filter->call_at = options->call_at;
	filter->chooses_calls = script_chooses_calls(options);
	filter->limits_depth =
		options->filter.max_stack && script_prints_field(options, FIELD_CALLINDENT);
	function_table_init(&filter->functions);
	call_stacks_init(&filter->stacks, &filter->functions, recording,
			 &(struct call_observer){
				 .enter = filter_enter, .leave = filter_leave, .context = filter });
	return filter;
}

struct printer *line_filter_printer(struct line_filter *filter)
{
	return &filter->printer;
}

void line_filter_warn(const struct line_filter *filter, const struct notifier *notifier)
{
	if (filter->call_at && !filter->has_chosen)
		notify(notifier,
		       "warning: no call starts at --call-at %" PRIu64 "\n"
		       "it needs the input and the selection that 'itrace latency' had",
		       filter->call_at);
	else
		call_filter_warn(&filter->calls, notifier);
}
