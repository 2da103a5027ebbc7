/*
 * Chains of calls in which an inlined function is a function like any other. The call tree and the
 * call graph are made from them.
 *
 * Which inlined calls lie between two real frames depends on the call site, and which lie above the
 * last on the instruction. Samples have both in their contexts. The calls of a trace have neither,
 * so it is decoded once more, in order and with every branch.
 */
#pragma once

#include "util/profile/profile.h"

/* A function with one chain of its callers. */
struct call_path {
	const struct function *function;
	uint32_t caller; /* an earlier path, or CONTEXT_NO_CALLER */
	uint64_t calls;
	struct cost self; /* what elapsed is fine */
};

struct call_paths {
	ARRAY(struct call_path) list;
	bool is_shortened; /* there were too many, so some lack their callers */
};

/* Fills the empty @paths from a profile that has stacks. */
MUST_CHECK struct error *profile_find_inlined_paths(struct profile *profile,
						    struct call_paths *paths);
