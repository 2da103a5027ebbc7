/* Prints a recording line by line: its trace as samples, and its own samples, in time order. */
#pragma once

#include "util/base/output.h"
#include "util/output/script/options.h"
#include "util/session/session.h"

struct script_totals {
	uint64_t gaps[GAP_KINDS];
};

/* Stops early, without an error, once @output has failed. */
MUST_CHECK struct error *script_print(struct session *session, const struct script_options *options,
				      struct output *output, struct script_totals *totals);
