/* The addresses that a piece of code names, found without running it. */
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
