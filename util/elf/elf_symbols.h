/* Reads the symbols of code from an ELF file. Their names point into the file. */
#pragma once

#include "util/elf/binary.h"
#include "util/elf/symbol_table.h"

/* Adds those of the section of @type. Of a kernel module, it takes .text, which is loaded first. */
void elf_symbols_collect(const struct binary *binary, unsigned int type,
			 const struct image_layout *layout, struct symbol_table *table);
/* The value of any symbol in .symtab. */
bool elf_symbols_value(const struct binary *binary, const char *name, uint64_t *value);
/* Whether the file takes a symbol of that name from another. */
bool elf_symbols_import(const struct binary *binary, const char *name);
/* The pointer at @address once the file is relocated, but not moved. 0 if it is to another file. */
uint64_t elf_pointer_at(const struct binary *binary, uint64_t address);

/*
 * PLT stubs have no symbols. Each jumps through a slot of the GOT, and the relocation of that slot
 * names the function. Reading the stubs' code finds the slot whichever linker laid them out.
 */

/* Adds NAME@plt for each stub. */
void plt_collect(const struct binary *binary, struct symbol_table *table);
