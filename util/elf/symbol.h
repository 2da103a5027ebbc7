/* Symbols and source lines, and the names of C++ and Rust code as people write them. */
#pragma once

#include "util/base/common.h"

struct symbol {
	uint64_t start; /* an offset in the image */
	uint64_t size;
	const char *raw_name;	       /* "puts@plt" for a PLT stub */
	_Atomic(const char *) display; /* use symbol_name() */
};

struct source_line {
	const char *file; /* absolute, where the debug information allows */
	unsigned int line;
};

struct source_frame {
	const char *function; /* demangled, or NULL */
	struct source_line source;
};

/* A run of code that one row of the line table describes. */
struct line_range {
	uint64_t start, end; /* offsets */
	struct source_line source;
};

/* The demangled name, without parameters, as perf shows it. */
const char *symbol_name(const struct symbol *symbol);

/* In the name of the piece of a function that the compiler moved out of it. */
#define COLD_SUFFIX ".cold"

/* Where @name has that suffix, or NULL. */
const char *cold_suffix(const char *name);

/*
 * Without parameters, a Rust hash, or a clone's suffix other than COLD_SUFFIX. NULL if @name is not
 * mangled; else the caller frees it.
 */
char *demangle(const char *name);
