/* What an ELF file still says about its functions after its symbol table was stripped. */
#pragma once

#include "util/elf/binary.h"
#include "util/elf/symbol_table.h"

/* Adds a symbol without a name for each entry of .eh_frame, which describes one function. */
void eh_frame_collect(const struct binary *binary, const struct image_layout *layout,
		      struct symbol_table *table);

/* Adds the functions of a Go program, from the table that its runtime prints stacks with. */
MUST_CHECK struct error *go_functions_collect(const struct binary *binary,
					      const struct image_layout *layout,
					      struct symbol_table *table);

/*
 * MiniDebugInfo is an ELF file in .gnu_debugdata, compressed with xz, which has the symbols that
 * .dynsym lacks. *@inner is NULL if @binary has none.
 */
MUST_CHECK struct error *mini_debug_open(const struct binary *binary, struct binary **inner);
