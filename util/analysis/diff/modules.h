/*
 * A module is a program or a library, whatever its build: the images of both sides that are taken
 * for one another. They have one file name, or else they ran mostly the same functions.
 */
#pragma once

#include "util/analysis/diff/diff.h"

struct module {
	const char *path[SIDES]; /* NULL on a side that lacks it */
	size_t function_count;
};

/* What one function weighs on one side. */
struct module_function {
	const struct symbol *symbol; /* NULL for the code that has none */
	uint64_t weight;
	uint32_t module;
	enum diff_side side;
};

struct modules {
	ARRAY(struct module) all;
	ARRAY(struct module_function) functions; /* by name, then by module */
	struct table images;			 /* the module of each */
};

void modules_init(struct modules *modules, const struct diff_input inputs[SIDES]);
void modules_deinit(struct modules *modules);

/* The index of the module of @image, in which something ran. */
uint32_t modules_find(const struct modules *modules, const struct image *image);
/* Whether they have one name and one module. */
bool module_functions_match(const struct module_function *a, const struct module_function *b);

static inline struct diff_row module_row(const struct modules *modules, uint32_t index)
{
	const struct module *module = &modules->all.items[index];

	return (struct diff_row){ .dso = { module->path[BEFORE], module->path[AFTER] } };
}
