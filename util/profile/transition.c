#include "util/profile/transition.h"

#include "util/base/memory.h"
#include "util/isa/scan.h"

/* A retpoline calls a label that is at most this far away. */
#define RETPOLINE_REACH 32
#define MAX_SWITCH_ROUTINE_SIZE 1024
#define SCANNED_RUNS 16384

/* Go leaves a goroutine by a call on the scheduler's stack, which never returns. */
#define GO_SCHEDULER_CALL "runtime.mcall"

/* What the code of a run that ends in an indirect branch does to the stack pointer. */
struct scanned_run {
	const struct region *region;
	uint64_t start;
	unsigned int flags;
};

void transition_finder_init(struct transition_finder *finder, struct function_table *functions,
			    const struct recording *recording)
{
	*finder = (struct transition_finder){ functions, recording,
					      xcalloc(SCANNED_RUNS, sizeof(*finder->recent)) };
}

void transition_finder_deinit(struct transition_finder *finder)
{
	free(finder->recent);
}

static struct stack_usage code_stack_usage(const struct flow_event *run, uint64_t offset,
					   uint64_t size)
{
	const uint8_t *code = NULL;

	size = min_u64(size, image_code(run->region->image, offset, &code));
	return isa_stack_usage(run->mode, code, size);
}

static bool function_is_scheduler_call(const struct function *function)
{
	const char *name = function->symbol ? function->symbol->raw_name : "";

	return !strcmp(name, GO_SCHEDULER_CALL) || !strcmp(name, GO_SCHEDULER_CALL ".abi0");
}

static unsigned int run_scan(const struct flow_event *run, const struct function *function)
{
	const struct symbol *symbol = function->symbol;

	if (run->kind == BRANCH_INDIRECT_CALL)
		return function_is_scheduler_call(function) ?
			       BY_NEW_STACK | BY_SWITCH | BY_SCHEDULER :
			       0;
	/* Generated code sets the stack pointer in ordinary calls and returns. */
	if (function->is_stub || !image_elf_machine(run->region->image))
		return 0;
	if (symbol_has_bounds(symbol) && symbol->size <= MAX_SWITCH_ROUTINE_SIZE) {
		struct stack_usage whole = code_stack_usage(run, symbol->start, symbol->size);

		if (whole.loads && !whole.is_compiled)
			return BY_NEW_STACK | BY_SWITCH;
	}
	return code_stack_usage(run, region_offset(run->region, run->start), run->from - run->start)
			       .ends_loaded ?
		       BY_NEW_STACK :
		       0;
}

static unsigned int finder_scan(struct transition_finder *finder, const struct flow_event *run,
				const struct function *function)
{
	struct scanned_run *known = &finder->recent[run->start % SCANNED_RUNS];

	if (!run->region)
		return 0;
	if (known->start != run->start || known->region != run->region)
		*known = (struct scanned_run){ run->region, run->start, run_scan(run, function) };
	return known->flags;
}

/* Without a kind or a source. */
static struct transition transition_to_target(struct transition_finder *finder,
					      const struct flow_event *event)
{
	const struct region *region = event->to_region;
	const struct function *function = function_at(finder->functions, region, event->to);
	unsigned int flags = function_target_flags(function);

	if (function->symbol && !function->is_part &&
	    region_offset(region, event->to) == function->symbol->start)
		flags |= TO_ENTRY | TO_CALLEE;
	if (region_is_uprobes(region))
		flags |= TO_UPROBES | TO_STUB;
	return (struct transition){
		.function = function,
		.region = event->region,
		.from = event->from,
		.to = event->to,
		.size = event->size,
		.flags = flags,
	};
}

static bool trait_returns(enum instruction_trait trait)
{
	return trait == TRAIT_SYSRET || trait == TRAIT_INTERRUPT_RETURN ||
	       trait == TRAIT_FAR_RETURN;
}

static enum transition_kind run_kind(const struct flow_event *run)
{
	if (run->to == FLOW_NO_ADDRESS)
		return TRANSITION_NONE;
	if (!(run->flags & FLOW_TAKEN))
		return TRANSITION_JUMP;
	if (run->kind == BRANCH_FAR && run->trait != TRAIT_FAR_JUMP)
		return trait_returns(run->trait) ? TRANSITION_RETURN : TRANSITION_CALL;
	if (run->kind == BRANCH_RETURN)
		return TRANSITION_RETURN;
	return branch_is_call(run->kind) ? TRANSITION_CALL : TRANSITION_JUMP;
}

/*
 * Code calls the next instruction to learn its own address. A retpoline calls a label just ahead,
 * where it drops or overwrites the return address. To make an indirect call, it is itself called,
 * from just behind.
 */
static void transition_classify_call(struct transition *call)
{
	uint64_t next = call->from + call->size;
	bool is_local = call->function == call->source && !(call->flags & TO_NAMELESS);

	if (call->flags & TO_ENTRY)
		return;
	if (call->to == next || (is_local && call->to - next <= RETPOLINE_REACH))
		call->kind = TRANSITION_JUMP;
	else if (!is_local)
		call->flags |= TO_CALLEE;
	else if (call->from - call->to <= RETPOLINE_REACH)
		call->flags |= TO_STUB;
}

static struct transition transition_of_run(struct transition_finder *finder,
					   const struct flow_event *run)
{
	struct transition transition = transition_to_target(finder, run);

	transition.source = function_at(finder->functions, run->region, run->start);
	transition.kind = run_kind(run);
	if (transition.kind == TRANSITION_NONE)
		transition.to = run->from + run->size;
	else if (run->flags & FLOW_TAKEN && run->kind == BRANCH_FAR)
		transition.flags |= BY_INDIRECT | BY_FAR;
	else if (run->flags & FLOW_TAKEN && !branch_is_direct(run->kind))
		transition.flags |= BY_INDIRECT | finder_scan(finder, run, transition.source);
	if (transition.kind == TRANSITION_CALL)
		transition_classify_call(&transition);
	if (transition.kind == TRANSITION_JUMP && transition.function == transition.source &&
	    !(transition.flags & BY_NEW_STACK))
		transition.kind = TRANSITION_NONE;
	if (run->flags & FLOW_ENDS_TRACE)
		transition.flags |= THEN_PAUSES;
	return transition;
}

struct transition transition_of(struct transition_finder *finder, const struct flow_event *event)
{
	if (event->type == FLOW_RUN)
		return transition_of_run(finder, event);

	struct transition transition = transition_to_target(finder, event);

	transition.flags |= BY_INDIRECT;
	if (event->type == FLOW_BEGIN) {
		transition.kind = TRANSITION_BEGIN;
		if (finder->recording)
			transition.window = recording_window_at(finder->recording, event->time);
	} else if (event->type != FLOW_INTERRUPT) {
		transition.kind = TRANSITION_CUT;
		transition.flags |= event->type == FLOW_GAP ? BY_GAP : 0;
	} else if (event->flags & FLOW_ABORT) {
		transition.kind = TRANSITION_JUMP;
	} else if (event->to != FLOW_NO_ADDRESS && !(event->flags & FLOW_ENDS_TRACE)) {
		transition.kind = TRANSITION_INTERRUPT;
	} else if (!region_is_uprobes(event->region)) {
		transition.flags |= THEN_PAUSES;
		transition.to = event->from;
	}
	return transition;
}
