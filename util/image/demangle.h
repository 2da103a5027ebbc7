/* C++ and Rust names, as people write them. */
#pragma once

/* In the name of the piece of a function that the compiler moved out of it. */
#define COLD_SUFFIX ".cold"

/* Where @name has that suffix, or NULL. */
const char *cold_suffix(const char *name);

/*
 * Without parameters, a Rust hash, or a clone's suffix other than COLD_SUFFIX. NULL if @name is not
 * mangled; else the caller frees it.
 */
char *demangle(const char *name);
