/*
 * Finds which line program covers which addresses, from .debug_line alone.
 *
 * The usual way there leads through .debug_info. In a compressed debug file, libdw then inflates
 * every section, which for libc takes longer than all the rest of a small report.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/cursor.h"

/* An index from ranges of addresses to offsets in a DWARF section. */
struct span {
	uint64_t start, end;
	uint64_t offset;
};

struct spans {
	ARRAY(struct span) all;
};

/* Linkers give the code that they discard address 0, or one that wraps. */
static inline void spans_add(struct spans *spans, uint64_t start, uint64_t end, uint64_t offset)
{
	if (start && start < end)
		array_push(&spans->all, (struct span){ start, end, offset });
}

static inline void spans_deinit(struct spans *spans)
{
	array_deinit(&spans->all);
}

/* Where spans overlap, as the copies of an inline function do, the first keeps the addresses. */
void spans_sort(struct spans *spans);
const struct span *spans_find(const struct spans *spans, uint64_t address);

struct line_scan {
	struct cursor section;
	struct spans guesses;	/* from each program's first address up to the next one's */
	uint64_t guessed_bytes; /* of the programs that were run to check a guess */
	bool is_complete;
	struct spans programs; /* once it is */
};

/* False if a program is damaged, or older than DWARF 5 and so in need of .debug_info. */
bool line_scan_init(struct line_scan *scan, struct cursor section);
void line_scan_deinit(struct line_scan *scan);

/* A span whose ->offset is the program of @address, or NULL. The first few calls are cheap. */
const struct span *line_scan_find(struct line_scan *scan, uint64_t address);
/* What each program covers. */
const struct spans *line_scan_all(struct line_scan *scan);
