/*
 * Names of code as people type and read them.
 *
 * A list, as --dsos and --symbols take it, has commas between names or patterns with *. A list that
 * is NULL admits all.
 */
#pragma once

#include "util/base/memory.h"
#include "util/image/image.h"

#define UNKNOWN_NAME "[unknown]"

/* By its path or its file name. */
bool names_admit_image(const char *list, const char *path);
/* By its raw or its demangled name; "f" also admits "f.cold" and "f@@VERSION". It may be NULL. */
bool names_admit_symbol(const char *list, const struct symbol *symbol);
/* The same for one name. */
bool names_admit_function(const char *list, const char *name);

/* @text, with @mark in the place of each long list of template arguments. */
ALLOCATOR char *name_fold(const char *text, const char *mark);
