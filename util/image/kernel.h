/*
 * What the images of the traced kernel and of its modules share: kallsyms, and kcore, which is the
 * kernel's memory as an ELF file. Each is looked for once, at its first use, by any thread.
 */
#pragma once

#include "util/base/buffer.h"
#include "util/elf/build_id.h"
#include "util/elf/symbol_table.h"
#include "util/image/locate.h"

/* The symbols of code in /proc/kallsyms, or in a copy of it. */

#define KALLSYMS_LIMIT (512 * MIB)

struct kallsyms {
	struct buffer text;		    /* that the names point into */
	ARRAY(struct symbol_entry) entries; /* none if the addresses are hidden */
};

/* 0 if there is no such symbol. */
uint64_t kallsyms_address(const struct kallsyms *kallsyms, const char *name);
bool kallsyms_has(const struct kallsyms *kallsyms, const char *name, uint64_t address);
/* Adds the symbols in a range of addresses, as offsets from its start. */
void kallsyms_collect(const struct kallsyms *kallsyms, uint64_t start, uint64_t size,
		      struct symbol_table *table);

/* The symbol that perf says the address of, unless it names another. */
#define KERNEL_ANCHOR "_text"

struct kernel;

struct kernel_facts {
	struct build_id build_id;
	const char *anchor;
	uint64_t address; /* of the anchor, or 0 if that is not known */
};

struct kernel *kernel_create(const struct image_search *search);
void kernel_destroy(struct kernel *kernel);
/* Says which kernel was traced. Only the first call counts. */
void kernel_identify(struct kernel *kernel, const struct kernel_facts *facts);
const struct kernel_facts *kernel_facts(const struct kernel *kernel);

/*
 * The traced kernel's symbols, or an empty list. They may be from another boot: *@same_boot says
 * whether their addresses are the recorded ones.
 */
const struct kallsyms *kernel_symbols(struct kernel *kernel, bool *same_boot);
/* The file that they are from, or NULL. */
const char *kernel_symbols_path(struct kernel *kernel);
/* A copy of up to *@size bytes of memory, which the caller frees, and their number. Or NULL. */
uint8_t *kernel_read_memory(struct kernel *kernel, uint64_t address, uint64_t *size);
/* Visits the ranges of addresses in a copy of kcore that came with the recording. */
void kernel_for_each_saved_range(struct kernel *kernel,
				 void (*visit)(void *context, uint64_t start, uint64_t size),
				 void *context);
