/* A crossing is what the code tells of control moving from one place to another. */
#pragma once

#include "util/analysis/function.h"
#include "util/flow/hops.h"

enum crossing_kind {
	CROSSING_CALL,
	CROSSING_RETURN,
	CROSSING_JUMP,
	CROSSING_NONE, /* the run does not branch, or the trace does not say where to */
};

struct crossing {
	const struct function *function; /* at ->to */
	const struct region *region;	 /* of ->from */
	uint64_t from, to;
	const struct table *runs; /* that it was worked out from, if from a hop */
	uint64_t cookie;	  /* of the last frame that it entered */
	uint8_t kind;
	uint8_t size; /* of the branch */
	bool to_entry, to_stub, is_nameless;
};

/* Those of hops, by their run, so that each is worked out only once. */
struct crossings {
	struct crossing *items;
	size_t count;
};

/* From @event to @address, without a kind. */
struct crossing crossing_to(struct function_table *functions, const struct flow_event *event,
			    const struct region *region, uint64_t address);
struct crossing crossing_of_run(struct function_table *functions, const struct flow_event *run);

/* For all of @runs. It may move the crossings. */
void crossings_make_room(struct crossings *crossings, const struct table *runs);

static inline struct crossing *crossings_of_hop(struct crossings *crossings,
						struct function_table *functions,
						const struct table *runs, const struct hop *hop)
{
	struct crossing *crossing = &crossings->items[hop->run];

	if (unlikely(crossing->runs != runs)) {
		*crossing = crossing_of_run(functions, hop_run(runs, hop->run));
		crossing->runs = runs;
	}
	return crossing;
}
