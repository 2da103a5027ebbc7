/* Finds code by name, in an ELF file or the running kernel, for filters and triggers. */
#pragma once

#include "util/base/array.h"
#include "util/base/error.h"

/* At an offset in a file, or at an address in the kernel. */
struct code_range {
	uint64_t start;
	uint64_t size;
};

struct code_ranges {
	ARRAY(struct code_range) ranges;
};

/*
 * Adds the functions called @name, in ascending order, or all the code if @name is NULL. @file is
 * NULL for the kernel. It is not an error if there is no such function.
 */
MUST_CHECK struct error *symbols_find(const char *root, const char *file, const char *name,
				      struct code_ranges *found);
/* The same for a trigger in a file; see image_find_entries(). */
MUST_CHECK struct error *symbols_find_entries(const char *file, const char *name,
					      struct code_ranges *found);
void code_ranges_deinit(struct code_ranges *found);
