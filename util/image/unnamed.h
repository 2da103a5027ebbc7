/*
 * The functions of an image that have no symbol. Unwind information gives most of them exactly. In
 * the code that is left, one starts wherever the trace showed a call to, and is taken to reach up
 * to the next function of any kind.
 */
#pragma once

#include "util/base/hashmap.h"
#include "util/elf/symbol_table.h"

struct unnamed_functions {
	struct symbol_table unwound;
	struct hashmap entries; /* the offsets that were called */
	/* Made from those at its first use. Earlier ones stay, since their symbols may be in use.
	 */
	_Atomic(struct symbol_table *) called;
	ARRAY(struct symbol_table *) tables;
};

struct image_state;

void unnamed_init(struct unnamed_functions *unnamed);
void unnamed_deinit(struct unnamed_functions *unnamed);

void unnamed_add_entry(struct unnamed_functions *unnamed, uint64_t offset);
/* The one that holds @offset, which no symbol does, or NULL. All of @state has been loaded. */
const struct symbol *unnamed_find(struct image_state *state, uint64_t offset);
