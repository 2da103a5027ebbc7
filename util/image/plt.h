/*
 * PLT stubs have no symbols. Each jumps through a slot of the GOT, and the relocation of that slot
 * names the function. Reading the stubs' code finds the slot whichever linker laid them out.
 */
#pragma once

#include "util/image/binary.h"
#include "util/image/symbol_table.h"

/* Adds NAME@plt for each stub. */
void plt_collect(const struct binary *binary, struct symbol_table *table);
