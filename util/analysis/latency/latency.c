/* The first pass: the calls. */
#include "util/analysis/latency/detours.h"
#include "util/analysis/latency/passes.h"
#include "util/base/sort.h"
#include "util/profile/call_stack.h"

void latency_init(struct latency *latency, const char *name, const char *file)
{
	*latency = (struct latency){ .name = name, .file = file, .has_time = true };
	function_table_init(&latency->functions);
}

void latency_deinit(struct latency *latency)
{
	function_table_deinit(&latency->functions);
	array_deinit(&latency->matches);
	array_deinit(&latency->calls);
	array_for_each(slow, &latency->slowest) {
		array_deinit(&slow->detours);
		array_deinit(&slow->callees);
	}
	array_deinit(&latency->slowest);
}

static void latency_leave(void *context, struct call_stack *stack, struct frame *frame, bool is_cut)
{
	struct latency *latency = context;

	if (!latency_matches(latency, frame))
		return;
	if (!frame_is_whole(frame, is_cut)) {
		latency->cut_count++;
		return;
	}
	latency->has_time &= frame->time != 0;
	array_push(&latency->calls,
		   (struct call){
			   .thread = stack->thread,
			   .time = frame->time,
			   .duration = stack->time - frame->time,
			   .instructions = stack->instructions - frame->instructions,
			   .start = frame->instructions,
		   });
}

static void latency_pick_slowest(struct latency *latency, size_t count)
{
	const struct call *calls = latency->calls.items;
	AUTO_FREE struct sort_item *order = xcalloc(latency->calls.count, sizeof(*order));

	for (size_t i = 0; i < latency->calls.count; i++)
		order[i] = (struct sort_item){ ~calls[i].instructions, i };
	sort_items(order, latency->calls.count);
	for (size_t i = 0; i < latency->calls.count; i++)
		order[i].key = ~latency_cost(latency, &calls[order[i].index]);
	sort_items(order, latency->calls.count);
	for (size_t i = 0; i < min_u64(count, latency->calls.count); i++)
		array_push(&latency->slowest, (struct slow_call){ .call = calls[order[i].index] });
}

struct error *latency_measure(struct latency *latency, struct session *session, size_t slow_count)
{
	const struct call_walk walk = {
		.functions = &latency->functions,
		.observer = { .leave = latency_leave, .context = latency },
	};

	TRY(call_walk(session, &walk));
	if (!latency->function)
		return error_hint(
			error_create("no function named '%s' ran in the trace%s%s", latency->name,
				     latency->file ? " from " : "",
				     latency->file ? latency->file : ""),
			"'itrace report --by function' lists those that did; an inlined one has no calls");
	latency_pick_slowest(latency, slow_count);
	return latency->calls.count ? latency_find_detours(latency, session) : NULL;
}
