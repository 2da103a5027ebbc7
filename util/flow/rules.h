/* What a trace format reports of each kind of branch. All else about walking code is common. */
#pragma once

#include "util/base/common.h"

struct flow_rules {
	/*
	 * False, as in PT: conditional branches and compressed returns have an outcome, indirect
	 * branches have a target, direct ones have nothing.
	 *
	 * True, as in ETM: every branch has an outcome, and a taken indirect one then has a target.
	 * A target that no branch asks for says where the next instruction is.
	 */
	bool every_branch_has_outcome;
	/*
	 * Calls push on a return stack. In PT a return pops it, and goes there if it has an outcome
	 * in place of a target. In ETM a taken indirect branch that has no target pops it.
	 */
	bool return_stack;
	bool waits_have_outcome; /* A64's wfi and wfe */
	/* How many outcomes of later branches may come before a branch's target: 2^n - 1. */
	uint8_t max_deferred_outcomes;
};
