/* A counted input: all that a command needs to say where the instructions, or the samples, went. */
#pragma once

#include "cmd/common/input.h"
#include "util/analysis/call_tree.h"
#include "util/output/view/view.h"
#include "util/stored/stored.h"

/* It does not move once it is initialised. */
struct counted {
	struct input *input;
	struct summary summary; /* with the images; ->samples is NULL if it is of a trace */
	struct profile profile; /* empty if it is of samples */
	struct function_table functions;

	/* What those rest on. */
	struct count_result result;
	struct stored_profile stored; /* empty unless the input is one */
	struct samples samples;
	struct call_graph calls;
	bool has_calls;
};

/* @input must outlive it. */
void counted_init(struct counted *counted, struct input *input);
void counted_deinit(struct counted *counted);

/*
 * Opens the input and counts its trace, or else its first sampled event. @event, if it is not NULL,
 * names the event to take. An input that has nothing to count is an error. The input may also be a
 * stored profile, and then has no session.
 */
MUST_CHECK struct error *counted_load(struct counted *counted, const char *event);

/* Instead of counted_load(): only fills ->stored, with counts that can still be merged. */
MUST_CHECK struct error *counted_store(struct counted *counted);

/* A stored profile has no call stacks, nor has a shard. @what needs them, as "--to folded". */
bool counted_has_stacks(const struct counted *counted);
MUST_CHECK struct error *counted_expect_stacks(const struct counted *counted, const char *what);

/* For a trace, these decode once more where they need call stacks. */

MUST_CHECK struct error *counted_view(struct counted *counted, const struct view_options *options,
				      struct view **view);
/* Fills the zeroed @tree. */
MUST_CHECK struct error *counted_call_tree(struct counted *counted, struct call_tree *tree);
