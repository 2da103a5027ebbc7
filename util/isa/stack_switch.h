/*
 * Finds the code that moves a thread to another stack: swapcontext, longjmp, Go's gogo, the switch
 * of a fiber library. A trace has no stack pointer, but the instructions that load it can be read.
 */
#pragma once

#include "util/isa/isa.h"

struct stack_usage {
	bool loads;	  /* the stack pointer, from somewhere other than the frame */
	bool ends_loaded; /* and the frame pointer does not set it afterwards */
	bool is_compiled; /* it calls, or keeps a frame pointer, as code that uses alloca does */
};

/* Of the instructions in @size bytes of @code, up to the first that cannot be decoded. */
struct stack_usage isa_stack_usage(enum isa_mode mode, const uint8_t *code, size_t size);
