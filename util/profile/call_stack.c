#include "util/profile/call_stack.h"

#include "util/session/stream.h"

/* A system call that is restarted resumes at most this far before where it stopped. */
#define MAX_SYSTEM_CALL_SIZE 4
#define ITEMS_PER_UPDATE 1024

enum transition_kind {
	TRANSITION_CALL,
	TRANSITION_RETURN,
	TRANSITION_JUMP,
	TRANSITION_NONE, /* the run does not branch, or the trace does not say where to */
};

/* What the code says about control moving from one place to another. */
struct transition {
	const struct function *function; /* at ->to */
	const struct region *region;	 /* of ->from */
	uint64_t from, to;
	const struct hashmap *runs; /* that it was worked out from, if from a call event */
	uint64_t cookie;	    /* of the last frame that it entered */
	uint8_t kind;
	uint8_t size; /* of the branch */
	bool to_entry, to_stub, is_nameless;
	bool to_uprobes; /* where a return probe diverts a return to */
};

static bool trait_returns(enum instruction_trait trait)
{
	return trait == TRAIT_SYSRET || trait == TRAIT_INTERRUPT_RETURN ||
	       trait == TRAIT_FAR_RETURN;
}

/* From @event to @address, without a kind. */
static struct transition transition_to(struct function_table *functions,
				       const struct flow_event *event, const struct region *region,
				       uint64_t address)
{
	const struct function *function = function_at(functions, region, address);
	const struct symbol *symbol = function->symbol;

	return (struct transition){
		.function = function,
		.region = event->region,
		.from = event->from,
		.to = address,
		.size = event->size,
		.to_entry = symbol && region && region_offset(region, address) == symbol->start &&
			    !function->is_part,
		.to_stub = function->is_stub || region_is_uprobes(region),
		.to_uprobes = region_is_uprobes(region),
		.is_nameless = !symbol_has_bounds(symbol),
	};
}

static struct transition transition_of_run(struct function_table *functions,
					   const struct flow_event *run)
{
	if (run->to == FLOW_NO_ADDRESS || !(run->flags & FLOW_TAKEN))
		return (struct transition){ .kind = TRANSITION_NONE };

	struct transition transition = transition_to(functions, run, run->to_region, run->to);
	bool is_far = run->kind == BRANCH_FAR;

	if (run->kind == BRANCH_RETURN || (is_far && trait_returns(run->trait)))
		transition.kind = TRANSITION_RETURN;
	else if (is_far ? run->trait != TRAIT_FAR_JUMP :
			  branch_is_call(run->kind) &&
				  (run->to != run->from + run->size || transition.to_entry))
		transition.kind = TRANSITION_CALL;
	else
		transition.kind = TRANSITION_JUMP;
	return transition;
}

/* Makes room in the cache of transitions for all of @runs. */
static void call_stacks_expect(struct call_stacks *stacks, const struct hashmap *runs)
{
	size_t known = stacks->transition_count;

	if (runs->count <= known)
		return;
	stacks->transitions = array_grow(stacks->transitions, &stacks->transition_count,
					 runs->count, sizeof(*stacks->transitions));
	memset(stacks->transitions + known, 0,
	       (stacks->transition_count - known) * sizeof(*stacks->transitions));
}

static inline struct transition *call_stacks_transition(struct call_stacks *stacks,
							const struct hashmap *runs, uint32_t run)
{
	struct transition *transition = &stacks->transitions[run];

	if (unlikely(transition->runs != runs)) {
		*transition = transition_of_run(stacks->functions, call_event_run(runs, run));
		transition->runs = runs;
	}
	return transition;
}

struct stack_entry {
	const struct thread *thread;
	struct call_stack *stack;
};

/* Where a frame comes from. */
struct caller {
	const struct function *function;
	uint64_t site;
	const struct region *region;
};

void call_stacks_init(struct call_stacks *stacks, struct function_table *functions,
		      const struct call_observer *observer)
{
	*stacks = (struct call_stacks){ .functions = functions };
	if (observer)
		stacks->observer = *observer;
	hashmap_init(&stacks->stacks, sizeof(struct thread *), sizeof(struct stack_entry));
}

void call_stacks_deinit(struct call_stacks *stacks)
{
	hashmap_for_each(struct stack_entry, entry, &stacks->stacks) {
		array_deinit(&entry->stack->frames);
		free(entry->stack);
	}
	hashmap_deinit(&stacks->stacks);
	free(stacks->transitions);
}

struct call_stack *call_stacks_of(struct call_stacks *stacks, const struct thread *thread)
{
	if (likely(stacks->current && stacks->current->thread == thread))
		return stacks->current;

	struct stack_entry *entry = hashmap_insert(&stacks->stacks, &thread);

	if (!entry->stack) {
		entry->stack = xmalloc(sizeof(*entry->stack));
		*entry->stack = (struct call_stack){ .owner = stacks,
						     .thread = thread,
						     .paused_at = FLOW_NO_ADDRESS };
	}
	stacks->current = entry->stack;
	return entry->stack;
}

ALWAYS_INLINE void stack_leave(struct call_stack *stack, bool is_cut)
{
	const struct call_observer *observer = &stack->owner->observer;

	if (observer->leave)
		observer->leave(observer->context, stack, array_last(&stack->frames), is_cut);
	stack->frames.count--;
}

static void stack_unwind(struct call_stack *stack, size_t depth, bool is_cut)
{
	while (stack->frames.count > depth)
		stack_leave(stack, is_cut);
}

/* The caller is the innermost frame, if there is one. */
ALWAYS_INLINE struct caller stack_caller(const struct call_stack *stack,
					 const struct transition *transition)
{
	return (struct caller){ stack->frames.count ? array_last(&stack->frames)->function : NULL,
				transition->from, transition->region };
}

ALWAYS_INLINE void stack_enter_from(struct call_stack *stack, struct transition *transition,
				    struct caller caller, enum frame_origin origin,
				    uint64_t return_address)
{
	const struct call_observer *observer = &stack->owner->observer;

	if (unlikely(stack->frames.count == CALL_STACK_MAX_DEPTH))
		stack_unwind(stack, 0, true);
	array_reserve(&stack->frames, 1);

	struct frame *frame = &stack->frames.items[stack->frames.count++];

	*frame = (struct frame){
		.function = transition->function,
		.caller = origin < FRAME_FOUND ? caller.function : NULL,
		.origin = origin,
		.at_entry = origin == FRAME_CALL || transition->to_entry,
		.is_stub = transition->to_stub,
		.site = origin < FRAME_FOUND ? caller.site : FLOW_NO_ADDRESS,
		.return_address = return_address,
		.site_region = caller.region,
		.time = stack->time,
		.instructions = stack->instructions,
		.self = 0,
		.cookie = transition->cookie,
	};
	if (observer->enter)
		observer->enter(observer->context, stack, frame);
	transition->cookie = frame->cookie;
}

ALWAYS_INLINE void stack_enter(struct call_stack *stack, struct transition *transition,
			       enum frame_origin origin, uint64_t return_address)
{
	stack_enter_from(stack, transition, stack_caller(stack, transition), origin,
			 return_address);
}

/* Where the innermost chain of tail calls starts: its frames return together. */
static size_t stack_chain_start(const struct call_stack *stack)
{
	size_t index = stack->frames.count - 1;

	while (index && stack->frames.items[index].origin == FRAME_JUMP)
		index--;
	return index;
}

/* Unwinds to the innermost frame from @lowest up that the target is part of, if there is one. */
static bool stack_unwind_to_function(struct call_stack *stack, struct transition *transition,
				     size_t lowest)
{
	const struct function *target = transition->function;

	for (size_t depth = stack->frames.count; depth > lowest; depth--) {
		const struct function *function = stack->frames.items[depth - 1].function;

		if (!function_is_part_of(target, function))
			continue;
		stack_unwind(stack, depth, false);
		if (function != target)
			stack_enter(stack, transition, FRAME_JUMP, FLOW_NO_ADDRESS);
		return true;
	}
	return false;
}

/* A PLT stub has jumped on: the function that it stands for takes over its frame. */
ALWAYS_INLINE void stack_pass_stub(struct call_stack *stack, const struct transition *transition)
{
	const struct call_observer *observer = &stack->owner->observer;
	struct frame *frame = array_last(&stack->frames);

	if (observer->leave)
		observer->leave(observer->context, stack, frame, false);

	bool is_binder = function_is_lazy_binder(transition->function, frame->function);

	frame->function = transition->function;
	if (unlikely(frame->origin == FRAME_INFERRED))
		frame->origin = FRAME_FOUND;
	frame->at_entry = frame->origin == FRAME_CALL || transition->to_entry;
	frame->is_stub = transition->to_stub || is_binder;
	frame->time = stack->time;
	frame->instructions = stack->instructions;
	frame->self = 0;
	if (observer->enter)
		observer->enter(observer->context, stack, frame);
}

/*
 * If the callee is already in this chain of tail calls, drops that frame, so cycles do not pile up.
 */
static void stack_tail_call(struct call_stack *stack, struct transition *transition)
{
	const struct frame *frames = stack->frames.items;
	struct caller caller = stack_caller(stack, transition);

	for (size_t index = stack->frames.count - 1; index && frames[index].origin == FRAME_JUMP;
	     index--) {
		if (frames[index].function == transition->function) {
			stack_unwind(stack, index, false);
			break;
		}
	}
	stack_enter_from(stack, transition, caller, FRAME_JUMP, FLOW_NO_ADDRESS);
}

/* A jump into the middle of another function: longjmp, an exception, or a cold part. */
static void stack_jump_far(struct call_stack *stack, struct transition *transition)
{
	/* Without a symbol it may be a tail call too, and that must not unwind a real frame. */
	size_t lowest = transition->is_nameless ? stack_chain_start(stack) : 0;

	if (!stack_unwind_to_function(stack, transition, lowest))
		stack_enter(stack, transition, FRAME_JUMP, FLOW_NO_ADDRESS);
}

/* The stack is not empty. */
ALWAYS_INLINE void stack_jump_on(struct call_stack *stack, struct transition *transition)
{
	const struct frame *current = array_last(&stack->frames);

	if (current->function == transition->function)
		return;
	if (current->is_stub)
		stack_pass_stub(stack, transition);
	else if (transition->to_entry)
		stack_tail_call(stack, transition);
	else
		stack_jump_far(stack, transition);
}

static void stack_jump(struct call_stack *stack, struct transition *transition)
{
	if (stack->frames.count)
		stack_jump_on(stack, transition);
	else
		stack_enter(stack, transition, FRAME_FOUND, FLOW_NO_ADDRESS);
}

/* Leaves the innermost frame that returns to the target, if there is one, and those within it. */
static bool stack_unwind_to_address(struct call_stack *stack, struct transition *transition)
{
	for (size_t depth = stack->frames.count; depth; depth--) {
		if (stack->frames.items[depth - 1].return_address == transition->to) {
			stack_unwind(stack, depth - 1, false);
			return true;
		}
	}
	return false;
}

/* The kernel will send the thread on to where the frame was to return to. */
static void stack_return_to_uprobes(struct call_stack *stack)
{
	size_t start = stack_chain_start(stack);

	stack->paused_at = stack->frames.items[start].return_address;
	stack->paused_region = stack->frames.items[start].site_region;
	stack_unwind(stack, start, false);
}

static void stack_return_far(struct call_stack *stack, struct transition *transition)
{
	if (transition->to_uprobes) {
		stack_return_to_uprobes(stack);
	} else if (!stack_unwind_to_address(stack, transition)) {
		size_t start = stack_chain_start(stack);

		/* A signal handler returns to a trampoline, which is part of the interruption. */
		if (stack->frames.items[start].origin != FRAME_INTERRUPT)
			stack_unwind(stack, start, false);
		if (stack->frames.count)
			stack_jump(stack, transition);
	}
	if (!stack->frames.count)
		stack_enter(stack, transition, FRAME_INFERRED, FLOW_NO_ADDRESS);
}

ALWAYS_INLINE void stack_return(struct call_stack *stack, struct transition *transition)
{
	if (likely(array_last(&stack->frames)->return_address == transition->to &&
		   stack->frames.count > 1))
		stack_leave(stack, false);
	else
		stack_return_far(stack, transition);
}

/* Nothing in a trace marks an exec, but only these system calls do not come back. */
static bool function_executes(const struct function *function)
{
	return function->symbol && strstr(function->symbol->raw_name, "execve");
}

static bool transition_is_to_handler(const struct transition *transition)
{
	return transition->from != FLOW_NO_ADDRESS &&
	       transition->from - transition->to > MAX_SYSTEM_CALL_SIZE &&
	       (transition->is_nameless || transition->to_entry);
}

/* Tracing is on again: where it went off, in a signal handler, or after one. */
static void stack_resume(struct call_stack *stack, struct transition *transition)
{
	const struct function *current = stack_caller(stack, transition).function;

	transition->from = stack->paused_at;
	transition->region = stack->paused_region;
	stack->paused_at = FLOW_NO_ADDRESS;
	if (current &&
	    (transition->to == transition->from || stack_unwind_to_address(stack, transition)))
		return;
	if (current && function_executes(current) && current != transition->function)
		stack_unwind(stack, 0, false);
	if (stack->frames.count && transition_is_to_handler(transition))
		stack_enter(stack, transition, FRAME_INTERRUPT, transition->from);
	else
		stack_jump(stack, transition);
}

static void stack_settle(struct call_stack *stack, const struct flow_event *run)
{
	struct transition transition =
		transition_to(stack->owner->functions, run, run->region, run->start);

	stack_jump(stack, &transition);
}

/* Counts a run of the innermost frame and follows its branch. Returns the new ->is_settled. */
ALWAYS_INLINE bool stack_follow(struct call_stack *stack, struct transition *transition,
				uint64_t instructions)
{
	array_last(&stack->frames)->self += instructions;
	stack->instructions += instructions;
	if (transition->kind == TRANSITION_CALL) {
		stack_enter(stack, transition, FRAME_CALL, transition->from + transition->size);
		return true;
	}
	if (transition->kind == TRANSITION_RETURN)
		stack_return(stack, transition);
	else if (transition->kind == TRANSITION_JUMP)
		stack_jump_on(stack, transition);
	return array_last(&stack->frames)->function == transition->function;
}

/* Most branches stay within their function, and that takes no transition to tell. */
static inline bool stack_stays_in_frame(struct call_stack *stack, const struct flow_event *run)
{
	return stack->is_settled && (run->kind == BRANCH_CONDITIONAL || run->kind == BRANCH_JUMP) &&
	       !(run->flags & FLOW_ENDS_TRACE) && run->to != FLOW_NO_ADDRESS &&
	       function_at(stack->owner->functions, run->to_region, run->to) ==
		       array_last(&stack->frames)->function;
}

static void stack_take_run(struct call_stack *stack, const struct flow_event *run)
{
	if (stack_stays_in_frame(stack, run)) {
		array_last(&stack->frames)->self += run->instructions;
		stack->instructions += run->instructions;
		return;
	}

	struct transition transition = transition_of_run(stack->owner->functions, run);

	if (!stack->is_settled)
		stack_settle(stack, run);
	stack->is_settled = stack_follow(stack, &transition, run->instructions);
	if (run->flags & FLOW_ENDS_TRACE) {
		stack->paused_at =
			transition.kind == TRANSITION_NONE ? run->from + run->size : run->to;
		stack->paused_region = run->region;
	}
}

/* Does what stack_take_run() would do for each, but works out each transition only once. */
static void stack_take_series(struct call_stack *stack, const struct flow_event *series)
{
	struct call_stacks *stacks = stack->owner;
	const struct call_event *call = &series->log->calls.items[series->first_call];
	const struct call_event *end = call + series->call_count;
	const struct hashmap *runs = series->log->runs;
	uint64_t earlier = series->earlier_instructions;
	bool is_settled = stack->is_settled;

	call_stacks_expect(stacks, runs);
	for (; call < end; call++, earlier = 0) {
		struct transition *transition = call_stacks_transition(stacks, runs, call->run);

		if (unlikely(!is_settled))
			stack_settle(stack, call_event_run(runs, call->run));
		is_settled = stack_follow(stack, transition, call->instructions + earlier);
	}
	stack->is_settled = is_settled;
}

static void stack_take_other(struct call_stack *stack, const struct flow_event *event)
{
	struct transition transition =
		transition_to(stack->owner->functions, event, event->to_region, event->to);

	stack->is_settled = false;
	if (event->type == FLOW_BEGIN) {
		stack_resume(stack, &transition);
	} else if (event->type != FLOW_INTERRUPT) {
		stack_unwind(stack, 0, true);
	} else if (event->flags & FLOW_ABORT) {
		stack_jump(stack, &transition);
	} else if (event->to == FLOW_NO_ADDRESS || (event->flags & FLOW_ENDS_TRACE)) {
		if (region_is_uprobes(event->region))
			return;
		stack->paused_at = event->from;
		stack->paused_region = event->region;
	} else {
		stack_enter(stack, &transition, FRAME_INTERRUPT, event->from);
	}
}

void call_stacks_take(struct call_stacks *stacks, const struct flow_event *event)
{
	struct call_stack *stack = call_stacks_of(stacks, event->thread);
	uint64_t before = stack->instructions;

	stack->time = max_u64(stack->time, event->time);
	if (event->type == FLOW_RUN)
		stack_take_run(stack, event);
	else if (event->type == FLOW_SERIES)
		stack_take_series(stack, event);
	else if (event->type != FLOW_NOTICE)
		stack_take_other(stack, event);
	stacks->instructions += stack->instructions - before;
}

void call_stack_cut(struct call_stack *stack)
{
	stack->is_settled = false;
	stack_unwind(stack, 0, true);
}

void call_stacks_finish(struct call_stacks *stacks)
{
	hashmap_for_each(struct stack_entry, entry, &stacks->stacks)
		call_stack_cut(entry->stack);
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
	struct flow_stream *stream;

	TRY(stream_open(session, &options, &stream));
	call_stacks_init(&stacks, walk->functions, &walk->observer);

	struct error *error = call_walk_stream(walk, stream, &stacks);

	call_stacks_finish(&stacks);
	call_stacks_deinit(&stacks);
	stream_close(stream);
	return error;
}
