/* Finds inlined functions by name, among the code that ran. It reads that code's debug information.
 */
#pragma once

#include "util/profile/profile.h"

/* The copies of one inlined function in one real function. */
struct inlined_use {
	struct image *image;
	const struct inlined_function *function;
	const struct symbol *host; /* or NULL */
	uint64_t weight;	   /* with what was inlined into it in turn */
};

struct inlined_uses {
	ARRAY(struct inlined_use) list; /* the heaviest first */
};

/* @names and @dsos are lists, as in names.h. A name may be shortened, as the terminal shows it. */
void inlined_uses_find(struct inlined_uses *uses, const struct profile *profile, const char *names,
		       const char *dsos);
void inlined_uses_deinit(struct inlined_uses *uses);

/* Whether the code at @offset is part of a call of @function. */
bool image_has_inlined(struct image *image, uint64_t offset,
		       const struct inlined_function *function);
