/*
 * Lets stock perf decode code that is in no file, such as AArch64's return from a signal handler.
 *
 * perf skips our notes, and reads code only from files. So each piece also goes into the build-id
 * cache, under an id made of its content, and is mapped from there. The mapping is marked as data,
 * which perf takes like any other, and itrace's own decoders ignore.
 */
#pragma once

#include "util/base/hashmap.h"
#include "util/record/side_band.h"

struct perf_code {
	const struct record_plan *plan;
	struct hashmap cached; /* build ids */
	bool given_up;
};

void perf_code_init(struct perf_code *copies, const struct record_plan *plan);
void perf_code_deinit(struct perf_code *copies);

void perf_code_add(struct perf_code *copies, const struct side_band *side_band,
		   struct side_band_stamp stamp, const struct note_code *code);
