/*
 * What the trace so far says about each thread: the calls that it has not returned from, and its
 * last branches.
 *
 * Calls come from the shadow stack that every view uses (call_stack.h). Only the text that imitates
 * perf script follows perf's simpler rules instead, so that its indentation and call chains come
 * out the same: those know no tail calls, no longjmp and no exceptions, and start afresh on another
 * CPU.
 */
#pragma once

#include "util/output/script/line.h"
#include "util/profile/call_stack.h"

struct open_call {
	struct mapped_address site;
	uint8_t size;
	bool ended_trace;
};

struct branch_history {
	ARRAY(struct open_call) perf_calls;
	ARRAY(struct line_branch) branches; /* a ring */
	uint64_t branch_count;
	struct mapped_address position; /* where it was last seen */
	int32_t cpu;
	bool is_stale; /* the trace broke off; what comes next starts afresh */
	/* A gap or a cut has yet to close its frames, which --last shows if nothing follows. */
	bool has_broken_stack;
};

/* It does not move once it is initialised. */
struct histories {
	ARRAY(struct branch_history)
	threads; /* by index + 1; the first is that of an unknown thread */
	unsigned int branch_stack_size;
	bool has_perf_rules;
	struct function_table functions;
	struct call_stacks stacks;
};

void histories_init(struct histories *histories, const struct recording *recording,
		    bool has_perf_rules, unsigned int branch_stack_size);
void histories_deinit(struct histories *histories);

/* It lasts until the next call. */
struct branch_history *history_of(struct histories *histories, const struct thread *thread);
/* Takes any event but a FLOW_NOTICE. Call it before histories_follow() for the event's branch. */
void histories_take(struct histories *histories, const struct flow_event *event);
/* Follows a branch, and sets its ->depth. */
void histories_follow(struct histories *histories, struct line *branch);

/* The number of calls that @thread has open, and one of them; 0 is the outermost. */
size_t histories_depth(struct histories *histories, const struct thread *thread);
struct open_call histories_call(struct histories *histories, const struct thread *thread,
				size_t index);

/* Appends where @line is and where each open call returns to, @size in all at most. */
void histories_callchain(struct histories *histories, const struct line *line, unsigned int size,
			 struct line_stacks *stacks);
void history_branch_stack(const struct branch_history *history, struct line_stacks *stacks);
