/* The jitdump files that a recording names. Their code is queued on the recording's clock. */
#pragma once

#include "util/base/table.h"
#include "util/image/code_queue.h"
#include "util/perfdata/record.h"

struct jit_set {
	const struct image_search *search;
	const struct perfdata_time_conv *time_conv;
	struct code_queue *queue;
	struct table jits;
};

/* The other arguments must outlive @set. */
void jit_set_init(struct jit_set *set, const struct image_search *search,
		  const struct perfdata_time_conv *time_conv, struct code_queue *queue);
void jit_set_deinit(struct jit_set *set);

/* Reads the jitdump that @record maps. Each is tried only once. */
MUST_CHECK struct error *jit_set_open(struct jit_set *set, const struct perfdata_record *record);
/* Reads what the files have gained. */
void jit_set_read(struct jit_set *set);
