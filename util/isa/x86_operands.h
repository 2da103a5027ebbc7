/* What an x86-64 instruction's registers and operands mean to someone who explains a stop. */
#pragma once

#include "util/base/common.h"

#define X86_SYSTEM_CALL_ARGUMENTS 6

/* The general registers are numbered as in their encoding: rax, rcx, rdx and so on. */
const char *x86_register_name(unsigned int number);
/* The register that holds a system call's argument. */
unsigned int x86_system_call_register(unsigned int argument);

struct system_call {
	const char *name; /* NULL for one that does not wait as a rule */
	unsigned int argument_count;
};

struct system_call x86_system_call(uint64_t number);

/*
 * The address that made the instruction at @pc raise a general protection fault, for which the
 * processor gives none: one that is not canonical, else that of its only operand in memory.
 */
bool x86_refused_address(const uint8_t *code, size_t size, uint64_t pc, const uint64_t *registers,
			 uint64_t *address);

static inline bool x86_is_canonical(uint64_t address)
{
	return (int64_t)(address << 16) >> 16 == (int64_t)address;
}
