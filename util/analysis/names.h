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

/* The first item of the list *@rest, which is then the others, or NULL. */
ALLOCATOR char *names_take_item(const char **rest);
/* By its path or its file name. */
bool names_admit_image(const char *list, const char *path);
/* By its raw or its demangled name; "f" also admits "f.cold" and "f@@VERSION". It may be NULL. */
bool names_admit_symbol(const char *list, const struct symbol *symbol);
/* The same for one name. */
bool names_admit_function(const char *list, const char *name);

/* @text, with @mark in the place of each long list of template arguments. */
ALLOCATOR char *name_fold(const char *text, const char *mark);

/* Names are shortened with an ellipsis, which is one character or two full stops. */
bool name_has_ellipsis(const char *text);
/* Whether @text is @name after name_fold(). */
bool name_is_folded_from(const char *text, const char *name);
/* Whether @text is @name with an ellipsis in the place of any parts. */
bool name_is_cut_from(const char *text, const char *name);
