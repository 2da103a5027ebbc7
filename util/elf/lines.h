/* Source lines and inlined frames of one file, through libdw, by ELF address. Not thread-safe. */
#pragma once

#include "util/base/array.h"
#include "util/elf/binary.h"
#include "util/elf/symbol.h"

struct lines;

struct line_ranges {
	ARRAY(struct line_range) ranges;
};

/* A file without debug information gives one that finds nothing. */
struct lines *lines_create(const struct binary *binary);
void lines_destroy(struct lines *lines);

bool lines_find(struct lines *lines, uint64_t address, struct source_line *source);
size_t lines_find_frames(struct lines *lines, uint64_t address, struct source_frame *frames,
			 size_t capacity);
/* The innermost inlined call at @address, or NULL. */
const struct inlined_call *lines_find_inlined(struct lines *lines, uint64_t address);
/* Why some debug information that was asked for could not be read, or NULL. */
const struct error *lines_problem(struct lines *lines);
/* The file's .debug_frame, or NULL. */
struct Dwarf_CFI_s *lines_debug_frame(struct lines *lines);
void lines_collect(struct lines *lines, struct line_ranges *all);
