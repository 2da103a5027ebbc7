/*
 * Shared libraries that are loaded when they are first needed.
 *
 * Linking a large library costs each run of each command a millisecond or two, which is wasted on
 * one that only a few inputs call for.
 */
#pragma once

#include "util/base/error.h"

struct dynamic_function {
	const char *name;
	void *pointer; /* to the function pointer that is to be set */
};

/* For a struct of function pointers that have the names and types of the library's functions. */
#define DYNAMIC_MEMBER(name) typeof (&(name))(name)
#define DYNAMIC_FUNCTION(members, name) ((struct dynamic_function){ #name, &(members)->name })

/* Finds @functions in NAME.so.MAJOR. It stays loaded, so asking for it again costs little. */
MUST_CHECK struct error *dynamic_load(const char *name, int major,
				      const struct dynamic_function *functions, size_t count);
