/* Symbols and source lines, and the names of C++ and Rust code as people write them. */
#pragma once

#include "util/base/common.h"

/* How a function is known. Only the first kind has a name. */
enum symbol_origin {
	SYMBOL_NAMED,
	SYMBOL_UNWOUND, /* from .eh_frame */
	SYMBOL_CALLED,	/* from a call in the trace; functions that were not called may lie in it */
};

struct symbol {
	uint64_t start; /* an offset in the image */
	uint64_t size;
	const char *raw_name;	       /* "puts@plt" for a PLT stub; "" without a name */
	_Atomic(const char *) display; /* use symbol_name() */
	uint8_t origin;
};

/* What a name is to a symbol. */
enum name_match {
	NAME_OF_OTHER,
	NAME_OF_IFUNC, /* which the symbol is the resolver of */
	NAME_OF_CODE,
};

struct source_line {
	const char *file; /* absolute, where the debug information allows */
	unsigned int line;
};

struct source_frame {
	const char *function; /* demangled, or NULL */
	struct source_line source;
};

/* A function whose code the compiler put into its callers. An image has one of each. */
struct inlined_function {
	struct symbol symbol; /* only its names */
	struct source_line declared;
};

/* Inlined calls nest no deeper than this. */
#define MOST_INLINED_CALLS 256

/* One place where a function was inlined. */
struct inlined_call {
	const struct inlined_function *function;
	const struct inlined_call *outer; /* NULL if the caller is a real function */
};

/* A run of code that one row of the line table describes. */
struct line_range {
	uint64_t start, end; /* offsets */
	struct source_line source;
};

/*
 * The demangled name, without parameters, as perf shows it. A function without one is called by
 * its file and its address, as "sort+0x12630".
 */
const char *symbol_name(const struct symbol *symbol);

/* As symbol_name(), but NULL for a function without a name. @symbol may be NULL. */
static inline const char *symbol_own_name(const struct symbol *symbol)
{
	return symbol && symbol->origin == SYMBOL_NAMED ? symbol_name(symbol) : NULL;
}

/* Whether both ends of a function are known. @symbol may be NULL. */
static inline bool symbol_has_bounds(const struct symbol *symbol)
{
	return symbol && symbol->origin != SYMBOL_CALLED;
}

/* In the name of the piece of a function that the compiler moved out of it. */
#define COLD_SUFFIX ".cold"

/* Where @name has that suffix, or NULL. */
const char *cold_suffix(const char *name);

/*
 * Without parameters, a Rust hash, or a clone's suffix other than COLD_SUFFIX. NULL if @name is not
 * mangled; else the caller frees it.
 */
char *demangle(const char *name);
