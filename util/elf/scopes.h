/*
 * The functions of DWARF's units, and the calls that were inlined into them, by address. A function
 * can have thousands of those, so each scope lists its inner ones once, when it is first entered.
 */
#pragma once

#include <elfutils/libdw.h>

#include "util/elf/line_scan.h"
#include "util/elf/symbol.h"

/* A unit, a function in it, or an inlined call. Lexical blocks are looked through. */
struct scope {
	Dwarf_Die die;
	struct scope *outer;	  /* NULL for a unit */
	struct inlined_call call; /* zero; for the owner of the tree to fill */
	bool is_listed;
	struct spans inner; /* their offsets are indices in the tree */
};

/* A zeroed one is empty. */
struct scope_tree {
	ARRAY(struct scope *) scopes;
	struct spans units;
	/* Split DWARF: the first .dwo file that was needed, and could not be read. */
	const char *missing_file;
};

void scope_tree_init(struct scope_tree *tree, Dwarf *dwarf);
void scope_tree_deinit(struct scope_tree *tree);

/* The innermost inlined call at @address, or else the function, or NULL. */
struct scope *scope_tree_find(struct scope_tree *tree, uint64_t address);

static inline bool scope_is_inlined(const struct scope *scope)
{
	return scope->outer && scope->outer->outer;
}

/*
 * The name of @function with the namespaces, classes and functions that it lies in, for one that
 * has no linkage name to tell them. NULL if it has no name; else the caller frees it. The innermost
 * of those is stored in *@parent, if there is any.
 */
char *die_qualified_name(Dwarf_Die *function, Dwarf_Die *parent);
