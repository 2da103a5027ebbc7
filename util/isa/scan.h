/* What a function's code tells without being run: the addresses it names, and stack switches. */
#pragma once

#include "util/isa/isa.h"

enum address_use {
	ADDRESS_TAKEN,	   /* computed from the instruction's own */
	ADDRESS_IMMEDIATE, /* a constant, which may be an address in code that is never moved */
	ADDRESS_LOADED,	   /* a pointer is read from it */
	ADDRESS_BRANCHED,  /* the target of a direct call or jump */
};

struct address_visitor {
	void (*visit)(void *context, uint64_t address, enum address_use use);
	void *context;
};

/* Reads x86-64 or A64 @code, which lies at @address, from its first byte to its last. */
void isa_find_addresses(enum isa_mode mode, const uint8_t *code, size_t size, uint64_t address,
			const struct address_visitor *visitor);

/*
 * Finds the code that moves a thread to another stack: swapcontext, longjmp, Go's gogo, the switch
 * of a fiber library. A trace has no stack pointer, but the instructions that load it can be read.
 */

struct stack_usage {
	bool loads;	  /* the stack pointer, from somewhere other than the frame */
	bool ends_loaded; /* and the frame pointer does not set it afterwards */
	bool is_compiled; /* it calls, or keeps a frame pointer, as code that uses alloca does */
};

/* Of the instructions in @size bytes of @code, up to the first that cannot be decoded. */
struct stack_usage isa_stack_usage(enum isa_mode mode, const uint8_t *code, size_t size);
