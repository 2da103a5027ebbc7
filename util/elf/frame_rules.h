/*
 * Call frame information: for each address of a file, the rules that recover the caller's
 * registers. libdw runs the programs of .eh_frame and .debug_frame; their results are kept here,
 * since samples ask about the same addresses over and over. Not thread-safe.
 */
#pragma once

#include <elfutils/libdw.h>

#include "util/elf/binary.h"

/* The general registers of every machine, in DWARF's numbering, are below this. */
#define FRAME_REGISTERS 32

struct frame_expression {
	const Dwarf_Op *operations;
	size_t count;
};

struct register_rule {
	unsigned int number;
	struct frame_expression location;
};

/* A register without a rule keeps its value. */
struct frame_rules {
	struct frame_expression frame_address; /* the CFA */
	unsigned int return_register;
	bool is_outermost; /* the return address is undefined, as in _start */
	bool is_signal;	   /* the "caller" was interrupted, and made no call */
	size_t count;
	struct register_rule registers[];
};

struct frame_table;

struct frame_table *frame_table_create(const struct binary *binary);
void frame_table_destroy(struct frame_table *table);

/* The rules at @address, which live as long as @table; NULL if .eh_frame has none. */
const struct frame_rules *frame_table_find(struct frame_table *table, uint64_t address);
/* The same from a .debug_frame, which may be NULL. */
const struct frame_rules *frame_table_find_debug(struct frame_table *table, Dwarf_CFI *section,
						 uint64_t address);
