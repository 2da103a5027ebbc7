/* The address filters that a PT recording was made with. */
#pragma once

#include "util/base/array.h"
#include "util/space/region.h"

struct pt_filter {
	uint64_t start, size; /* offsets in the file, or kernel addresses */
	char *path;	      /* or NULL */
	bool stops;	      /* tracing stops there; else it is on only there */
};

struct pt_filters {
	ARRAY(struct pt_filter) list;
};

/*
 * Reads what the kernel was given: "filter 0x1000/0x40@/bin/ls,stop ...". It skips what it
 * cannot.
 */
void pt_filters_parse(struct pt_filters *filters, const char *text);
void pt_filters_deinit(struct pt_filters *filters);

/* Whether there is no trace of @address. @region may be NULL. */
bool pt_filters_exclude(const struct pt_filters *filters, const struct region *region,
			uint64_t address);
