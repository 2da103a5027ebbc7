/*
 * A call graph sums up call stacks by function, and by pair of caller and callee. A weight is
 * instructions for a trace, and samples for a sampled event.
 *
 * A total is the weight of the time during which the function or the pair was on the stack. It is
 * counted once however often it was there, so recursion does not inflate it.
 */
#pragma once

#include "util/analysis/call_walk.h"
#include "util/analysis/samples.h"

struct call_arc {
	const struct function *caller; /* NULL where no caller is known */
	const struct function *callee;
	uint64_t calls; /* 0 for samples */
	uint64_t self;	/* in the callee itself; over all arcs, these add up to everything */
	uint64_t total;
};

struct call_graph {
	ARRAY(struct call_arc) arcs;
	ARRAY(uint64_t) totals; /* by the index of a function; those past the end have none */
};

/* Both fill a zeroed @graph with functions of @functions. The first decodes the trace again. */
MUST_CHECK struct error *call_graph_from_trace(struct call_graph *graph, struct session *session,
					       struct function_table *functions,
					       const struct progress_listener *listener);
void call_graph_from_samples(struct call_graph *graph, const struct samples *samples,
			     struct image_set *images, struct function_table *functions);
void call_graph_deinit(struct call_graph *graph);
