/*
 * Waits whose two ends are decoded apart: the thread went on in another CPU's queue, or in another
 * unit or shard. Each end is kept as a mark in the counts, and they are paired when all are there.
 */
#pragma once

#include "util/flow/counts.h"

/* A wait that two marks have turned out to be. */
struct joined_wait {
	struct wait_end {
		uint64_t recording, thread; /* as in a mark */
		uint64_t time;
	} end;
	struct thread_key key;
	uint8_t part; /* enum elapsed_part */
	uint64_t length;
};

struct joined_waits {
	ARRAY(struct joined_wait) list; /* by their ends */
};

/* Takes the marks out of @counts, and adds the waits to its ->waits and to @joined. */
void waits_join(struct counts *counts, struct joined_waits *joined);

/* Hands out each joined wait once, to a pass over the places where threads go on. */
struct wait_finder {
	const struct joined_waits *joined;
	bool *is_taken;
};

void wait_finder_init(struct wait_finder *finder, const struct joined_waits *joined);
void wait_finder_deinit(struct wait_finder *finder);
/* Zero if no wait is left that ends there. */
struct elapsed wait_finder_take(struct wait_finder *finder, struct wait_end end);
