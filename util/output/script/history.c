#include "util/output/script/history.h"

/* Past it the outer half is forgotten. Calls that never return would pile up for ever. */
#define MAX_DEPTH 8192

void histories_follow_unwinding(struct histories *histories)
{
	histories->functions = xmalloc(sizeof(*histories->functions));
	function_table_init(histories->functions);
}

void histories_deinit(struct histories *histories)
{
	if (histories->functions)
		function_table_deinit(histories->functions);
	free(histories->functions);
	array_for_each(history, &histories->threads) {
		array_deinit(&history->calls);
		array_deinit(&history->branches);
	}
	array_deinit(&histories->threads);
}

struct history *history_of(struct histories *histories, const struct thread *thread)
{
	return array_reach(&histories->threads, thread ? thread->index + 1 : 0);
}

static uint64_t return_address(const struct open_call *call)
{
	return call->site.address + call->size;
}

static void push_call(struct history *history, const struct line *branch)
{
	struct open_call call = { branch->from, branch->size, branch->flags & FLAG_END };

	/* A call to the next instruction only fetches the program counter. */
	if (!branch->to.address || branch->to.address == return_address(&call))
		return;
	if (history->calls.count == MAX_DEPTH) {
		history->calls.count = MAX_DEPTH / 2;
		memcpy(history->calls.items, history->calls.items + MAX_DEPTH / 2,
		       MAX_DEPTH / 2 * sizeof(call));
	}
	array_push(&history->calls, call);
}

/* A return may skip frames, as longjmp does. One that matches no call changes nothing. */
static void return_to(struct history *history, uint64_t address)
{
	for (size_t depth = history->calls.count; depth; depth--) {
		if (return_address(&history->calls.items[depth - 1]) == address) {
			history->calls.count = depth - 1;
			return;
		}
	}
}

static void follow_calls(struct history *history, const struct line *branch)
{
	if (branch->flags & FLAG_CALL) {
		push_call(history, branch);
	} else if (branch->flags & FLAG_BEGIN) {
		return_to(history, branch->to.address);
		while (history->calls.count && array_last(&history->calls)->ended_trace)
			history->calls.count--;
	} else if (branch->flags & FLAG_RETURN) {
		return_to(history, branch->to.address);
	}
}

static bool in_one_function(struct function_table *functions, struct place a, struct place b)
{
	const struct function *first = function_at(functions, a.region, a.address);
	const struct function *second = function_at(functions, b.region, b.address);

	return function_is_part_of(first, second) || function_is_part_of(second, first);
}

/* A jump into the middle of a function that has a call open leaves that call. */
static void follow_unwinding(struct history *history, struct function_table *functions,
			     const struct line *branch)
{
	uint64_t offset;

	if (branch->flags & ~(FLAG_BRANCH | FLAG_RETURN) ||
	    in_one_function(functions, branch->from, branch->to) ||
	    !place_symbol(branch->to, &offset) || !offset)
		return;
	for (size_t depth = history->calls.count; depth; depth--) {
		if (in_one_function(functions, history->calls.items[depth - 1].site, branch->to)) {
			history->calls.count = depth - 1;
			return;
		}
	}
}

static void remember_branch(struct history *history, size_t size, const struct line *line)
{
	struct line_branch branch = {
		.from = line->from,
		.to = line->to,
		.facts = { .in_transaction = line->flags & FLAG_IN_TRANSACTION,
			   .aborted = line->flags & FLAG_ABORT },
	};

	if (history->branches.count < size)
		array_push(&history->branches, branch);
	else
		history->branches.items[history->branch_count % size] = branch;
	history->branch_count++;
}

void histories_follow(struct histories *histories, struct line *branch)
{
	struct history *history = history_of(histories, branch->thread);

	if (history->is_stale || (history->cpu != branch->cpu && !histories->survive_migration)) {
		history->calls.count = history->branches.count = history->branch_count = 0;
		history->is_stale = false;
	}
	if (histories->branch_stack_size)
		remember_branch(history, histories->branch_stack_size, branch);

	size_t open_calls = history->calls.count;

	follow_calls(history, branch);
	if (histories->functions && history->calls.count == open_calls)
		follow_unwinding(history, histories->functions, branch);
	history->cpu = branch->cpu;
	history->position =
		branch->flags & FLAG_END && !branch->to.address ? branch->from : branch->to;
	branch->depth = history->calls.count + !!(branch->flags & FLAG_RETURN);
}

void history_callchain(const struct history *history, struct place place, unsigned int size,
		       struct line_stacks *stacks)
{
	stacks->has_callchain = true;
	array_push(&stacks->callchain, place);
	for (size_t depth = history->calls.count; depth && stacks->callchain.count < size;
	     depth--) {
		const struct open_call *call = &history->calls.items[depth - 1];

		array_push(&stacks->callchain,
			   (struct place){ return_address(call), call->site.region });
	}
}

void history_branch_stack(const struct history *history, struct line_stacks *stacks)
{
	size_t count = history->branches.count;

	for (size_t age = 1; age <= count; age++)
		array_push(&stacks->branches,
			   history->branches.items[(history->branch_count - age) % count]);
}
