/* The functions that a part of the page refers to by number. */
#pragma once

#include "util/output/fields.h"
#include "util/profile/function.h"

struct page_functions {
	struct hashmap set;
};

void page_functions_init(struct page_functions *functions);
void page_functions_deinit(struct page_functions *functions);

/* @function may be NULL. */
size_t page_function_number(struct page_functions *functions, const struct function *function);
/*
 * Writes [[label, dso, id, start]]. The id is a name that tells overloads apart. For the
 * start, an inlined function has true.
 */
void page_functions_write(struct fields *fields, const char *key,
			  const struct page_functions *functions);
