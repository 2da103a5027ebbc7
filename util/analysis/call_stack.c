#include "util/analysis/call_stack.h"

/* A system call that is restarted resumes at most this far before where it stopped. */
#define MAX_SYSTEM_CALL_SIZE 4

struct stack_entry {
	const struct thread *thread;
	struct call_stack *stack;
};

/* Control moves from one place to another. */
struct transfer {
	struct call_stacks *stacks;
	struct call_stack *stack;
	const struct function *function; /* at ->to */
	const struct function *caller;	 /* at ->from, or NULL */
	uint64_t from, to;
	const struct region *region, *to_region;
};

void call_stacks_init(struct call_stacks *stacks, struct function_table *functions,
		      const struct call_observer *observer)
{
	*stacks = (struct call_stacks){ .functions = functions };
	if (observer)
		stacks->observer = *observer;
	table_init(&stacks->stacks, sizeof(struct thread *), sizeof(struct stack_entry));
}

void call_stacks_deinit(struct call_stacks *stacks)
{
	table_for_each(struct stack_entry, entry, &stacks->stacks) {
		array_deinit(&entry->stack->frames);
		free(entry->stack);
	}
	table_deinit(&stacks->stacks);
}

struct call_stack *call_stacks_of(struct call_stacks *stacks, const struct thread *thread)
{
	if (likely(stacks->current && stacks->current->thread == thread))
		return stacks->current;

	struct stack_entry *entry = table_insert(&stacks->stacks, &thread);

	if (!entry->stack) {
		entry->stack = xmalloc(sizeof(*entry->stack));
		*entry->stack =
			(struct call_stack){ .thread = thread, .paused_at = FLOW_NO_ADDRESS };
	}
	stacks->current = entry->stack;
	return entry->stack;
}

static inline void stack_unwind(struct call_stacks *stacks, struct call_stack *stack, size_t depth,
				bool is_cut)
{
	for (; stack->frames.count > depth; stack->frames.count--) {
		if (stacks->observer.leave)
			stacks->observer.leave(stacks->observer.context, stack,
					       array_last(&stack->frames), is_cut);
	}
}

static inline bool transfer_is_to_entry(const struct transfer *transfer)
{
	const struct symbol *symbol = transfer->function->symbol;

	return symbol && transfer->to_region &&
	       region_offset(transfer->to_region, transfer->to) == symbol->start &&
	       !transfer->function->is_part;
}

static inline void transfer_enter(const struct transfer *transfer, enum frame_origin origin,
				  uint64_t return_address)
{
	struct call_stacks *stacks = transfer->stacks;
	struct call_stack *stack = transfer->stack;

	if (unlikely(stack->frames.count == CALL_STACK_MAX_DEPTH))
		stack_unwind(stacks, stack, 0, true);
	array_push(&stack->frames,
		   (struct frame){
			   .function = transfer->function,
			   .caller = origin < FRAME_FOUND ? transfer->caller : NULL,
			   .origin = origin,
			   .at_entry = origin == FRAME_CALL || transfer_is_to_entry(transfer),
			   .is_stub = transfer->function->is_stub,
			   .site = origin < FRAME_FOUND ? transfer->from : FLOW_NO_ADDRESS,
			   .return_address = return_address,
			   .site_region = transfer->region,
			   .time = stack->time,
			   .instructions = stack->instructions,
		   });
	if (stacks->observer.enter)
		stacks->observer.enter(stacks->observer.context, stack, array_last(&stack->frames));
}

/* The index of the frame that the innermost one returns together with. There is one. */
static size_t stack_chain_start(const struct call_stack *stack)
{
	size_t index = stack->frames.count - 1;

	while (index && stack->frames.items[index].origin == FRAME_JUMP)
		index--;
	return index;
}

/* Unwinds to the innermost frame from @lowest up that the target is part of, if there is one. */
static bool transfer_unwind_to_function(struct transfer *transfer, size_t lowest)
{
	struct call_stack *stack = transfer->stack;

	for (size_t depth = stack->frames.count; depth > lowest; depth--) {
		const struct function *function = stack->frames.items[depth - 1].function;

		if (!function_is_part_of(transfer->function, function))
			continue;
		stack_unwind(transfer->stacks, stack, depth, false);
		transfer->caller = function;
		if (function != transfer->function)
			transfer_enter(transfer, FRAME_JUMP, FLOW_NO_ADDRESS);
		return true;
	}
	return false;
}

/* The stub's frame gives way to the function that it stands for. */
static void transfer_pass_stub(struct transfer *transfer)
{
	struct call_stack *stack = transfer->stack;
	struct frame stub = *array_last(&stack->frames);

	stack_unwind(transfer->stacks, stack, stack->frames.count - 1, false);
	transfer->caller = stub.caller;
	transfer->from = stub.site;
	transfer->region = stub.site_region;
	transfer_enter(transfer, stub.origin == FRAME_INFERRED ? FRAME_FOUND : stub.origin,
		       stub.return_address);
	/* In stripped files, the first entry of the PLT and the lazy binder have no name. */
	array_last(&stack->frames)->is_stub |= !transfer->function->symbol;
}

/* The function gives up an earlier frame in the same chain, so that a cycle does not pile up. */
static void transfer_tail_call(const struct transfer *transfer)
{
	struct call_stack *stack = transfer->stack;
	const struct frame *frames = stack->frames.items;

	for (size_t index = stack->frames.count - 1; index && frames[index].origin == FRAME_JUMP;
	     index--) {
		if (frames[index].function == transfer->function) {
			stack_unwind(transfer->stacks, stack, index, false);
			break;
		}
	}
	transfer_enter(transfer, FRAME_JUMP, FLOW_NO_ADDRESS);
}

static void transfer_jump(struct transfer *transfer)
{
	struct call_stack *stack = transfer->stack;

	if (!stack->frames.count) {
		transfer_enter(transfer, FRAME_FOUND, FLOW_NO_ADDRESS);
		return;
	}

	const struct frame *current = array_last(&stack->frames);
	const struct function *target = transfer->function;

	if (current->function == target)
		return;
	transfer->caller = current->function;
	if (current->is_stub)
		transfer_pass_stub(transfer);
	else if (transfer_is_to_entry(transfer))
		transfer_tail_call(transfer);
	/* Without a symbol it may be a tail call too, and that must not unwind a real frame. */
	else if (!transfer_unwind_to_function(transfer,
					      target->symbol ? 0 : stack_chain_start(stack)))
		transfer_enter(transfer, FRAME_JUMP, FLOW_NO_ADDRESS);
}

/* Leaves the innermost frame that returns to the target, if there is one, and those within it. */
static inline bool transfer_unwind_to_address(const struct transfer *transfer)
{
	struct call_stack *stack = transfer->stack;

	for (size_t depth = stack->frames.count; depth; depth--) {
		if (stack->frames.items[depth - 1].return_address == transfer->to) {
			stack_unwind(transfer->stacks, stack, depth - 1, false);
			return true;
		}
	}
	return false;
}

static inline void transfer_return(struct transfer *transfer)
{
	struct call_stack *stack = transfer->stack;

	if (unlikely(!transfer_unwind_to_address(transfer))) {
		size_t start = stack_chain_start(stack);

		/* A signal handler returns to a trampoline, which is still part of the
		 * interruption. */
		if (stack->frames.items[start].origin != FRAME_INTERRUPT)
			stack_unwind(transfer->stacks, stack, start, false);
		if (stack->frames.count)
			transfer_jump(transfer);
	}
	if (unlikely(!stack->frames.count))
		transfer_enter(transfer, FRAME_INFERRED, FLOW_NO_ADDRESS);
}

/* Nothing in a trace marks an exec, but only these system calls do not come back. */
static bool function_executes(const struct function *function)
{
	return function->symbol && strstr(function->symbol->raw_name, "execve");
}

static bool transfer_is_to_handler(const struct transfer *transfer)
{
	return transfer->from != FLOW_NO_ADDRESS &&
	       transfer->from - transfer->to > MAX_SYSTEM_CALL_SIZE &&
	       (!transfer->function->symbol || transfer_is_to_entry(transfer));
}

/* Tracing is on again: where it went off, in a signal handler, or after one. */
static void transfer_resume(struct transfer *transfer)
{
	struct call_stack *stack = transfer->stack;
	const struct function *current =
		stack->frames.count ? array_last(&stack->frames)->function : NULL;

	transfer->from = stack->paused_at;
	transfer->region = stack->paused_region;
	stack->paused_at = FLOW_NO_ADDRESS;
	if (current && (transfer->to == transfer->from || transfer_unwind_to_address(transfer)))
		return;
	if (current && function_executes(current) && current != transfer->function)
		stack_unwind(transfer->stacks, stack, 0, false);
	if (stack->frames.count && transfer_is_to_handler(transfer))
		transfer_enter(transfer, FRAME_INTERRUPT, transfer->from);
	else
		transfer_jump(transfer);
}

static bool trait_returns(enum instruction_trait trait)
{
	return trait == TRAIT_SYSRET || trait == TRAIT_INTERRUPT_RETURN ||
	       trait == TRAIT_FAR_RETURN;
}

static inline void transfer_branch(struct transfer *transfer, const struct flow_event *run)
{
	uint64_t after = run->from + run->size;
	bool is_far = run->kind == BRANCH_FAR;

	if (run->kind == BRANCH_RETURN || (is_far && trait_returns(run->trait)))
		transfer_return(transfer);
	else if (is_far ? run->trait != TRAIT_FAR_JUMP :
			  branch_is_call(run->kind) &&
				  (run->to != after || transfer_is_to_entry(transfer)))
		transfer_enter(transfer, FRAME_CALL, after);
	else
		transfer_jump(transfer);
}

static inline struct transfer transfer_to(struct call_stacks *stacks, struct call_stack *stack,
					  const struct flow_event *event,
					  const struct region *region, uint64_t address)
{
	return (struct transfer){
		.stacks = stacks,
		.stack = stack,
		.function = function_at(stacks->functions, region, address),
		.caller = stack->frames.count ? array_last(&stack->frames)->function : NULL,
		.from = event->from,
		.to = address,
		.region = event->region,
		.to_region = region,
	};
}

static void stack_settle(struct call_stacks *stacks, struct call_stack *stack,
			 const struct flow_event *run)
{
	struct transfer transfer = transfer_to(stacks, stack, run, run->region, run->start);

	transfer_jump(&transfer);
}

static inline void stack_take_run(struct call_stacks *stacks, struct call_stack *stack,
				  const struct flow_event *run)
{
	if (unlikely(!stack->is_settled))
		stack_settle(stacks, stack, run);
	stack->is_settled = false;
	array_last(&stack->frames)->self += run->instructions;
	stack->instructions += run->instructions;
	stacks->instructions += run->instructions;
	if (unlikely(run->flags & FLOW_ENDS_TRACE)) {
		stack->paused_at = run->from + run->size;
		stack->paused_region = run->region;
	}
	if (run->to == FLOW_NO_ADDRESS || !(run->flags & FLOW_TAKEN))
		return;

	struct transfer transfer = transfer_to(stacks, stack, run, run->to_region, run->to);

	transfer_branch(&transfer, run);
	stack->is_settled = array_last(&stack->frames)->function == transfer.function;
	if (unlikely(run->flags & FLOW_ENDS_TRACE))
		stack->paused_at = run->to;
}

static void stack_take_other(struct call_stacks *stacks, struct call_stack *stack,
			     const struct flow_event *event)
{
	struct transfer transfer = transfer_to(stacks, stack, event, event->to_region, event->to);

	stack->is_settled = false;
	if (event->type == FLOW_BEGIN) {
		transfer_resume(&transfer);
	} else if (event->type != FLOW_INTERRUPT) {
		stack_unwind(stacks, stack, 0, true);
	} else if (event->flags & FLOW_ABORT) {
		transfer_jump(&transfer);
	} else if (event->to == FLOW_NO_ADDRESS || (event->flags & FLOW_ENDS_TRACE)) {
		stack->paused_at = event->from;
		stack->paused_region = event->region;
	} else {
		transfer_enter(&transfer, FRAME_INTERRUPT, event->from);
	}
}

void call_stacks_take(struct call_stacks *stacks, const struct flow_event *event)
{
	struct call_stack *stack = call_stacks_of(stacks, event->thread);

	stack->time = max_u64(stack->time, event->time);
	if (likely(event->type == FLOW_RUN))
		stack_take_run(stacks, stack, event);
	else if (event->type != FLOW_NOTICE)
		stack_take_other(stacks, stack, event);
}

void call_stacks_finish(struct call_stacks *stacks)
{
	table_for_each(struct stack_entry, entry, &stacks->stacks)
		stack_unwind(stacks, entry->stack, 0, true);
}
