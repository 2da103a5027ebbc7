#include "util/analysis/latency/detours.h"

#include "util/analysis/latency/passes.h"
#include "util/analysis/latency/route.h"
#include "util/base/sort.h"
#include "util/profile/call_stack.h"

#define MAX_INTERVALS (1U << 20)

/* One of the slowest calls. */
struct suspect {
	const struct thread *thread;
	uint64_t start;
	struct route route;
	bool is_outermost;
};

/*
 * A call whose route is being written down. Those are the suspects, and, to learn what is typical,
 * the calls that are not within another.
 */
struct open_call {
	size_t depth;
	struct route route;
	struct suspect *suspect; /* or NULL */
};

struct open_calls {
	ARRAY(struct open_call) list; /* of one thread, outermost first */
};

struct search {
	struct latency *latency;
	struct table suspects;
	struct route typical;
	ARRAY(struct open_calls) threads; /* a stack's cookie is its index here, plus one */
	ARRAY(struct sort_item) intervals;
};

static struct open_calls *search_open_calls(struct search *search, struct call_stack *stack)
{
	if (!stack->cookie) {
		array_push(&search->threads, (struct open_calls){ 0 });
		stack->cookie = search->threads.count;
	}
	return &search->threads.items[stack->cookie - 1];
}

static void search_enter(void *context, struct call_stack *stack, struct frame *frame)
{
	struct search *search = context;

	if (!latency_matches(search->latency, frame) || !frame_is_whole(frame, false))
		return;

	struct open_calls *open = search_open_calls(search, stack);
	struct suspect key = { .thread = stack->thread, .start = frame->instructions };
	struct open_call call = { .depth = stack->frames.count,
				  .suspect = table_find(&search->suspects, &key) };

	route_init(&call.route);
	if (call.suspect || !open->list.count)
		array_push(&open->list, call);
}

static void search_close_call(struct search *search, struct open_calls *open, bool is_cut)
{
	struct open_call *call = &open->list.items[--open->list.count];

	if (!is_cut && !open->list.count)
		route_add_call(&search->typical, &call->route);
	if (!call->suspect) {
		route_deinit(&call->route);
		return;
	}
	route_deinit(&call->suspect->route);
	call->suspect->route = call->route;
	call->suspect->is_outermost = !is_cut && !open->list.count;
}

static void search_leave(void *context, struct call_stack *stack, struct frame *frame, bool is_cut)
{
	struct search *search = context;
	struct open_calls *open = search_open_calls(search, stack);

	if (open->list.count && array_last(&open->list)->depth == stack->frames.count)
		search_close_call(search, open, is_cut);
	if (open->list.count && array_last(&open->list)->depth + 1 == stack->frames.count)
		route_add_callee(&array_last(&open->list)->route, frame->function,
				 stack->instructions - frame->instructions,
				 stack->time - frame->time);
}

static bool run_has_choice(const struct flow_event *event)
{
	return event->type == FLOW_RUN && event->to != FLOW_NO_ADDRESS &&
	       (event->kind == BRANCH_CONDITIONAL || event->kind == BRANCH_INDIRECT_JUMP ||
		event->kind == BRANCH_INDIRECT_CALL);
}

static void search_take(void *context, struct call_stack *stack, const struct flow_event *event)
{
	struct search *search = context;

	if (event->type == FLOW_RUN && stack->time && event->time > stack->time &&
	    search->intervals.count < MAX_INTERVALS)
		array_push(&search->intervals, (struct sort_item){ event->time - stack->time, 0 });
	if (!run_has_choice(event))
		return;

	struct open_calls *open = search_open_calls(search, stack);

	array_for_each(call, &open->list)
		route_add_branch(&call->route, event);
}

static struct suspect *search_suspect(struct search *search, const struct call *call)
{
	return table_insert(&search->suspects,
			    &(struct suspect){ .thread = call->thread, .start = call->start });
}

static void search_init(struct search *search, struct latency *latency)
{
	*search = (struct search){ .latency = latency };
	table_init(&search->suspects, offsetof(struct suspect, route), sizeof(struct suspect));
	route_init(&search->typical);
	array_for_each(slow, &latency->slowest)
		route_init(&search_suspect(search, &slow->call)->route);
}

static void search_deinit(struct search *search)
{
	table_for_each(struct suspect, suspect, &search->suspects)
		route_deinit(&suspect->route);
	table_deinit(&search->suspects);
	route_deinit(&search->typical);
	array_for_each(open, &search->threads)
		array_deinit(&open->list);
	array_deinit(&search->threads);
	array_deinit(&search->intervals);
}

struct error *latency_find_detours(struct latency *latency, struct session *session)
{
	CLEANUP(search_deinit) struct search search;
	const struct call_walk walk = {
		.functions = &latency->functions,
		.observer = { search_enter, search_leave, &search },
		.before = search_take,
		.every_branch = true,
	};

	search_init(&search, latency);
	TRY(call_walk(session, &walk));
	array_for_each(slow, &latency->slowest) {
		const struct suspect *suspect = search_suspect(&search, &slow->call);

		route_compare(&suspect->route, &search.typical, suspect->is_outermost,
			      latency->has_time, slow);
	}
	sort_items(search.intervals.items, search.intervals.count);
	if (search.intervals.count)
		latency->resolution = search.intervals.items[search.intervals.count / 2].key;
	return NULL;
}
