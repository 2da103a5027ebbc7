/* A transition is what the code tells of control moving from one place to another. */
#pragma once

#include "util/analysis/function.h"
#include "util/flow/call_log.h"

enum transition_kind {
	TRANSITION_CALL,
	TRANSITION_RETURN,
	TRANSITION_JUMP,
	TRANSITION_NONE, /* the run does not branch, or the trace does not say where to */
};

struct transition {
	const struct function *function; /* at ->to */
	const struct region *region;	 /* of ->from */
	uint64_t from, to;
	const struct table *runs; /* that it was worked out from, if from a call event */
	uint64_t cookie;	  /* of the last frame that it entered */
	uint8_t kind;
	uint8_t size; /* of the branch */
	bool to_entry, to_stub, is_nameless;
	bool to_uprobes; /* where a return probe diverts a return to */
};

/* Those of call events, by their run, so that each is worked out only once. */
struct transitions {
	struct transition *items;
	size_t count;
};

/* From @event to @address, without a kind. */
struct transition transition_to(struct function_table *functions, const struct flow_event *event,
				const struct region *region, uint64_t address);
struct transition transition_of_run(struct function_table *functions, const struct flow_event *run);

/* For all of @runs. It may move the transitions. */
void transitions_make_room(struct transitions *transitions, const struct table *runs);

static inline struct transition *transitions_of_call(struct transitions *transitions,
						     struct function_table *functions,
						     const struct table *runs,
						     const struct call_event *call)
{
	struct transition *transition = &transitions->items[call->run];

	if (unlikely(transition->runs != runs)) {
		*transition = transition_of_run(functions, call_event_run(runs, call->run));
		transition->runs = runs;
	}
	return transition;
}
