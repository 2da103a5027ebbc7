/* C++ and Rust names, as people write them. */
#pragma once

/* Without parameters or a Rust hash. NULL if @name is not mangled; else the caller frees it. */
char *demangle(const char *name);
