/* Judges a recording of the built-in routine by its counts. */
#pragma once

#include "util/base/error.h"

/* How much of the routine a mode records. */
enum coverage {
	COVERS_ALL,
	COVERS_CALLEE, /* through an address filter */
	COVERS_PIECES, /* of a long run, so only the proportions of the blocks are known */
};

struct verdict {
	uint64_t expected, counted; /* instructions */
	uint64_t gaps;
	bool is_right;
};

MUST_CHECK struct error *verdict_reach(const char *recording, const char *program,
				       enum coverage coverage, struct verdict *verdict);
