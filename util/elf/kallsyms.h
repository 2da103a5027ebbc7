/* The symbols of code in /proc/kallsyms, or in a copy of it. */
#pragma once

#include "util/base/buffer.h"
#include "util/elf/symbol_table.h"

#define KALLSYMS_LIMIT (512 * MIB)

struct kallsyms {
	struct buffer text;		    /* that the names point into */
	ARRAY(struct symbol_entry) entries; /* none if the addresses are hidden */
};

MUST_CHECK struct error *kallsyms_read(const char *path, struct kallsyms *kallsyms);
void kallsyms_deinit(struct kallsyms *kallsyms);

/* 0 if there is no such symbol. */
uint64_t kallsyms_address(const struct kallsyms *kallsyms, const char *name);
bool kallsyms_has(const struct kallsyms *kallsyms, const char *name, uint64_t address);
/* Adds the symbols in a range of addresses, as offsets from its start. */
void kallsyms_collect(const struct kallsyms *kallsyms, uint64_t start, uint64_t size,
		      struct symbol_table *table);
