/*
 * What the branches so far say about each thread: the calls that it has not returned from, and its
 * last branches. The rules are perf's, so that indentation and call chains come out the same.
 */
#pragma once

#include "util/output/script/line.h"
#include "util/profile/function.h"

struct open_call {
	struct place site;
	uint8_t size;
	bool ended_trace;
};

struct history {
	ARRAY(struct open_call) calls;
	ARRAY(struct line_branch) branches; /* a ring */
	uint64_t branch_count;
	struct place position; /* where it was last seen */
	int32_t cpu;
	bool is_stale; /* the trace broke off; what comes next starts afresh */
};

/* A zeroed one follows calls only. */
struct histories {
	ARRAY(struct history) threads; /* by index + 1; the first is that of an unknown thread */
	unsigned int branch_stack_size;
	bool survive_migration;		  /* perf starts afresh on another CPU */
	struct function_table *functions; /* with it, jumps leave calls too; else NULL */
};

/* Makes longjmp and exceptions close the calls that they leave, which perf does not. */
void histories_follow_unwinding(struct histories *histories);
void histories_deinit(struct histories *histories);

/* It lasts until the next call. */
struct history *history_of(struct histories *histories, const struct thread *thread);
/* Follows a branch, and sets its ->depth. */
void histories_follow(struct histories *histories, struct line *branch);

/* Appends @place and where each open call returns to, @size in all at most. */
void history_callchain(const struct history *history, struct place place, unsigned int size,
		       struct line_stacks *stacks);
void history_branch_stack(const struct history *history, struct line_stacks *stacks);
