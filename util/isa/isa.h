/* What trace needs to know of an instruction: its length, and whether and how it branches. */
#pragma once

#include "util/base/common.h"

enum isa_mode {
	ISA_X86_64,
	ISA_X86_32,
	ISA_X86_16,
	ISA_A64,
	/* Only OpenCSD follows these two; here they have lengths but no branch classes. */
	ISA_A32,
	ISA_T32,
};

#define ISA_MAX_LENGTH 15

enum branch_kind {
	BRANCH_NONE,
	BRANCH_CONDITIONAL, /* direct */
	BRANCH_JUMP,
	BRANCH_CALL,
	BRANCH_INDIRECT_JUMP,
	BRANCH_INDIRECT_CALL,
	BRANCH_RETURN,
	BRANCH_FAR, /* system calls, software interrupts, far transfers and returns from them */
	BRANCH_WAYPOINT, /* A64's ISB: it never branches, but it takes an atom */
};

/* What a BRANCH_FAR is, or what else makes an instruction matter to trace. */
enum instruction_trait {
	TRAIT_NONE,
	TRAIT_SYSCALL, /* syscall, sysenter; A64's svc, hvc and smc, which are BRANCH_NONE */
	TRAIT_SYSRET,
	TRAIT_INTERRUPT,	/* int */
	TRAIT_INTERRUPT_RETURN, /* iret, erets, eretu; eret, texit */
	TRAIT_FAR_JUMP,
	TRAIT_FAR_CALL,
	TRAIT_FAR_RETURN,
	TRAIT_VM_ENTRY,
	TRAIT_REPEAT, /* a string instruction with a rep prefix */
	TRAIT_PTWRITE,
	TRAIT_WRITE_CR3,
	TRAIT_WAIT, /* A64's wfi and wfe, with and without a timeout: atoms on some cores */
	TRAIT_TRANSACTION_START, /* A64's tstart */
};

struct instruction {
	uint64_t target; /* of a direct branch */
	uint8_t length;
	uint8_t kind;  /* enum branch_kind */
	uint8_t trait; /* enum instruction_trait */
};

enum isa_result {
	ISA_DECODED,
	ISA_TRUNCATED, /* it needs more than the bytes given */
	ISA_INVALID,
};

enum isa_result isa_decode_x86(enum isa_mode mode, const uint8_t *code, size_t size,
			       uint64_t address, struct instruction *instruction);
/* These three need no library. */
struct instruction isa_decode_a64(uint32_t word, uint64_t address);
/* An instruction that is traced as @word is, for a decoder that knows none after Armv8.3. */
uint32_t isa_a64_oldest_equivalent(uint32_t word);
enum isa_result isa_decode_arm(enum isa_mode mode, const uint8_t *code, size_t size,
			       uint64_t address, struct instruction *instruction);

static inline bool isa_is_x86(enum isa_mode mode)
{
	return mode <= ISA_X86_16;
}

/* Decodes the instruction that lies at @address and starts the @size bytes of @code. */
static inline enum isa_result isa_decode(enum isa_mode mode, const uint8_t *code, size_t size,
					 uint64_t address, struct instruction *instruction)
{
	return isa_is_x86(mode) ? isa_decode_x86(mode, code, size, address, instruction) :
				  isa_decode_arm(mode, code, size, address, instruction);
}

static inline bool branch_is_direct(enum branch_kind kind)
{
	return kind == BRANCH_CONDITIONAL || kind == BRANCH_JUMP || kind == BRANCH_CALL;
}

static inline bool branch_is_call(enum branch_kind kind)
{
	return kind == BRANCH_CALL || kind == BRANCH_INDIRECT_CALL;
}
