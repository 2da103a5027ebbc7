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
/* The member "functions": [[label, dso, id, start]]. The id is a name that tells overloads apart.
 */
void page_functions_write(struct fields *fields, const struct page_functions *functions);
