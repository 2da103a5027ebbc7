/* How large the kernel's rings are: as the user says, or as much of the default as can be locked.
 */
#pragma once

#include "util/record/plan.h"

/* The least that every trace driver takes. */
#define LEAST_AUX_PAGES 2

/* The areas of all rings. Sizes are powers of two. */
struct ring_area_sizes {
	size_t count;
	uint64_t size;
	uint64_t least; /* equal to ->size if the user chose that */
};

struct ring_sizes {
	struct ring_area_sizes data, aux;
	bool aux_by_snapshot; /* its size follows from -S, not from -m */
};

uint64_t page_size(void);

/* The sizes that @plan asks for, or the usual ones. The counts are left at 0. */
struct ring_sizes ring_sizes_choose(const struct record_plan *plan);
uint64_t ring_sizes_total(const struct ring_sizes *sizes);
/* Shrinks @sizes to at most @lockable bytes. If they cannot, the error gives an -m that fits. */
MUST_CHECK struct error *ring_sizes_fit(struct ring_sizes *sizes, uint64_t lockable);
