#include "util/output/script/history.h"

#include "util/output/script/line.h"

/* Under perf's rules, calls that never return pile up, so past this the outer half is forgotten. */
#define MAX_DEPTH 8192

void histories_init(struct histories *histories, const struct recording *recording,
		    bool has_perf_rules, unsigned int branch_stack_size)
{
	*histories = (struct histories){ .branch_stack_size = branch_stack_size,
					 .has_perf_rules = has_perf_rules };
	function_table_init(&histories->functions);
	call_stacks_init(&histories->stacks, &histories->functions, recording, NULL);
}

void histories_deinit(struct histories *histories)
{
	call_stacks_deinit(&histories->stacks);
	function_table_deinit(&histories->functions);
	array_for_each(history, &histories->threads) {
		array_deinit(&history->perf_calls);
		array_deinit(&history->branches);
	}
	array_deinit(&histories->threads);
}

struct branch_history *history_of(struct histories *histories, const struct thread *thread)
{
	return array_reach(&histories->threads, thread ? thread->index + 1 : 0);
}

static uint64_t return_address(const struct open_call *call)
{
	return call->site.address + call->size;
}

static void push_call(struct branch_history *history, const struct line *branch)
{
	struct open_call call = { branch->from, branch->size, branch->flags & FLAG_END };

	/* A call to the next instruction only fetches the program counter. */
	if (!branch->to.address || branch->to.address == return_address(&call))
		return;
	if (history->perf_calls.count == MAX_DEPTH) {
		history->perf_calls.count = MAX_DEPTH / 2;
		memcpy(history->perf_calls.items, history->perf_calls.items + MAX_DEPTH / 2,
		       MAX_DEPTH / 2 * sizeof(call));
	}
	array_push(&history->perf_calls, call);
}

/* A return may skip frames, as longjmp does. One that matches no call changes nothing. */
static void return_to(struct branch_history *history, uint64_t address)
{
	for (size_t depth = history->perf_calls.count; depth; depth--) {
		if (return_address(&history->perf_calls.items[depth - 1]) == address) {
			history->perf_calls.count = depth - 1;
			return;
		}
	}
}

static void follow_calls(struct branch_history *history, const struct line *branch)
{
	if (branch->flags & FLAG_CALL) {
		push_call(history, branch);
	} else if (branch->flags & FLAG_BEGIN) {
		return_to(history, branch->to.address);
		while (history->perf_calls.count && array_last(&history->perf_calls)->ended_trace)
			history->perf_calls.count--;
	} else if (branch->flags & FLAG_RETURN) {
		return_to(history, branch->to.address);
	}
}

static void remember_branch(struct branch_history *history, size_t size, const struct line *line)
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

void histories_take(struct histories *histories, const struct flow_event *event)
{
	struct branch_history *history = history_of(histories, event->thread);

	if (event->type == FLOW_CUT) {
		history->is_stale = true;
		if (event->from != FLOW_NO_ADDRESS)
			history->position = place_at(event->from, event->region);
	}
	if (histories->has_perf_rules)
		return;
	if (event->type == FLOW_CUT || event->type == FLOW_GAP) {
		history->has_broken_stack = true;
		return;
	}
	if (history->has_broken_stack)
		call_stack_cut(call_stacks_of(&histories->stacks, event->thread), CUT_BY_GAP);
	history->has_broken_stack = false;
	call_stacks_take(&histories->stacks, event);
}

size_t histories_depth(struct histories *histories, const struct thread *thread)
{
	if (histories->has_perf_rules)
		return history_of(histories, thread)->perf_calls.count;
	return max_u64(call_stacks_of(&histories->stacks, thread)->frames.count, 1) - 1;
}

struct open_call histories_call(struct histories *histories, const struct thread *thread,
				size_t index)
{
	if (histories->has_perf_rules)
		return history_of(histories, thread)->perf_calls.items[index];

	const struct frame *callee =
		&call_stacks_of(&histories->stacks, thread)->frames.items[index + 1];
	struct mapped_address site = place_at(callee->site, callee->site_region);

	/* A function that ran on into the next one has no branch there: it was at its last byte. */
	if (callee->origin == FRAME_JUMP && callee->function->symbol &&
	    function_at(&histories->functions, site.region, site.address) == callee->function)
		site.address -= place_locate(site).offset + 1;
	return (struct open_call){
		.site = site,
		.size = callee->origin == FRAME_CALL ? callee->return_address - callee->site : 0,
	};
}

void histories_follow(struct histories *histories, struct line *branch)
{
	struct branch_history *history = history_of(histories, branch->thread);

	if (history->is_stale || (history->cpu != branch->cpu && histories->has_perf_rules)) {
		history->perf_calls.count = history->branches.count = history->branch_count = 0;
		history->is_stale = false;
	}
	if (histories->branch_stack_size)
		remember_branch(history, histories->branch_stack_size, branch);

	if (histories->has_perf_rules)
		follow_calls(history, branch);
	history->cpu = branch->cpu;
	history->position =
		branch->flags & FLAG_END && !branch->to.address ? branch->from : branch->to;
	branch->depth =
		histories_depth(histories, branch->thread) + !!(branch->flags & FLAG_RETURN);
}

void histories_callchain(struct histories *histories, const struct line *line, unsigned int size,
			 struct line_stacks *stacks)
{
	stacks->has_callchain = true;
	array_push(&stacks->callchain, line->from);
	for (size_t depth = histories_depth(histories, line->thread);
	     depth && stacks->callchain.count < size; depth--) {
		struct open_call call = histories_call(histories, line->thread, depth - 1);

		array_push(&stacks->callchain,
			   (struct mapped_address){ return_address(&call), call.site.region });
	}
}

void history_branch_stack(const struct branch_history *history, struct line_stacks *stacks)
{
	size_t count = history->branches.count;

	for (size_t age = 1; age <= count; age++)
		array_push(&stacks->branches,
			   history->branches.items[(history->branch_count - age) % count]);
}
