/* The shadow stacks of all threads, fed from flow events in time order. */
#include "util/profile/call_stack.h"
#include "util/session/stream.h"

struct stack_entry {
	const struct thread *thread;
	struct call_stack *stack;
};

void call_stacks_init(struct call_stacks *stacks, struct function_table *functions,
		      const struct recording *recording, const struct call_observer *observer)
{
	*stacks = (struct call_stacks){ 0 };
	transition_finder_init(&stacks->finder, functions, recording);
	if (observer)
		stacks->observer = *observer;
	hashmap_init(&stacks->stacks, sizeof(struct thread *), sizeof(struct stack_entry));
}

void call_stacks_deinit(struct call_stacks *stacks)
{
	hashmap_for_each(struct stack_entry, entry, &stacks->stacks) {
		array_deinit(&entry->stack->frames);
		suspended_deinit(&entry->stack->suspended);
		free(entry->stack);
	}
	hashmap_deinit(&stacks->stacks);
	transition_finder_deinit(&stacks->finder);
}

struct call_stack *call_stacks_of(struct call_stacks *stacks, const struct thread *thread)
{
	if (likely(stacks->current && stacks->current->thread == thread))
		return stacks->current;

	struct stack_entry *entry = hashmap_insert(&stacks->stacks, &thread);

	if (!entry->stack) {
		entry->stack = xmalloc(sizeof(*entry->stack));
		*entry->stack = (struct call_stack){ .owner = stacks, .thread = thread };
		call_stack_reset(entry->stack);
	}
	stacks->current = entry->stack;
	return entry->stack;
}

/* Most branches stay within their function, and that takes no transition to tell. */
static inline bool stack_stays_in_frame(struct call_stack *stack, const struct flow_event *run)
{
	struct function_table *functions = stack->owner->finder.functions;

	if (run->type != FLOW_RUN ||
	    (run->kind != BRANCH_CONDITIONAL && run->kind != BRANCH_JUMP) ||
	    run->flags & FLOW_ENDS_TRACE || run->to == FLOW_NO_ADDRESS || !stack->frames.count)
		return false;

	const struct function *current = array_last(&stack->frames)->function;

	return function_at(functions, run->region, run->start) == current &&
	       function_at(functions, run->to_region, run->to) == current;
}

void call_stacks_take(struct call_stacks *stacks, const struct flow_event *event)
{
	struct call_stack *stack = call_stacks_of(stacks, event->thread);

	stack->time = max_u64(stack->time, event->time);
	if (stack_stays_in_frame(stack, event)) {
		stack->instructions += event->instructions;
	} else if (event->type != FLOW_NOTICE && event->type != FLOW_WAIT) {
		const struct transition transition = transition_of(&stacks->finder, event);

		call_stack_follow(stack, &transition,
				  event->type == FLOW_RUN ? event->instructions : 0);
	}
}

void call_stacks_finish(struct call_stacks *stacks)
{
	hashmap_for_each(struct stack_entry, entry, &stacks->stacks)
		call_stack_cut(entry->stack, CUT_BY_END);
}

static inline void call_walk_take(const struct call_walk *walk, struct call_stacks *stacks,
				  const struct flow_event *event)
{
	if (walk->before)
		walk->before(walk->observer.context, call_stacks_of(stacks, event->thread), event);
	call_stacks_take(stacks, event);
	if (walk->after)
		walk->after(walk->observer.context, call_stacks_of(stacks, event->thread), event);
}

static struct error *call_walk_stream(const struct call_walk *walk, struct flow_stream *stream,
				      struct call_stacks *stacks)
{
	while (!walk->output || !walk->output->errnum) {
		const struct stream_item *item;

		TRY(stream_next(stream, &item));
		if (!item)
			break;
		for (size_t i = 0; i < item->count; i++) {
			if (item->events[i].type == FLOW_WAIT && !item->events[i].waited)
				continue;
			stacks->share = item->shares ? &item->shares[i] : NULL;
			call_walk_take(walk, stacks, &item->events[i]);
		}
	}
	return NULL;
}

struct error *call_walk(struct session *session, const struct call_walk *walk)
{
	const struct stream_options options = { .detail = walk->every_branch ? FLOW_BRANCHES :
									       FLOW_CALLS,
						.is_timed = walk->is_timed };
	struct call_stacks stacks;
	struct flow_stream *stream;

	TRY(stream_open(session, &options, &stream));
	call_stacks_init(&stacks, walk->functions, &session->recording, &walk->observer);

	struct error *error = call_walk_stream(walk, stream, &stacks);

	call_stacks_finish(&stacks);
	call_stacks_deinit(&stacks);
	stream_close(stream);
	return error;
}
