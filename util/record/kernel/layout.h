/* The running kernel's symbols and modules, from /proc/kallsyms and /proc/modules. */
#pragma once

#include "util/record/kernel/sysfs.h"

struct kernel_symbol {
	uint64_t address;
	uint64_t size; /* up to the next symbol, and at most a guess for the last of a module */
	const char *name;
	const char *owner; /* a module, "bpf" or the like; NULL for the kernel itself */
};

struct kernel_module {
	const char *name;
	uint64_t address;
	uint64_t size;
};

struct kernel_layout {
	ARRAY(struct kernel_symbol) symbols; /* of code only, by address */
	ARRAY(struct kernel_module) modules;
	uint64_t text_start, text_end;
	const char *start_name; /* of the symbol at ->text_start */
	/* Hold the names. */
	char *symbols_text, *modules_text;
};

/* Fails if the kernel hides its addresses. Needs kernel_layout_deinit() either way. */
MUST_CHECK struct error *kernel_layout_read(struct kernel_layout *layout, const char *root);
void kernel_layout_deinit(struct kernel_layout *layout);

/* Whether it is code that the kernel generated: a BPF program, a trampoline, a kprobe page. */
bool kernel_symbol_is_generated(const struct kernel_symbol *symbol);
