/*
 * What the translator needs to know of an x86-64 instruction: its length, the places of its parts,
 * whether it branches, and how it treats the flags, memory and the registers that are borrowed.
 *
 * All of that follows from the structure of the encoding, so an instruction that is newer than this
 * file is still copied correctly. A test holds the lengths and the branches equal to Zydis's.
 */
#pragma once

#include "util/isa/isa.h"

/* In the order of their encodings. */
enum x86_register {
	RAX,
	RCX,
	RDX,
	RBX,
	RSP,
	RBP,
	RSI,
	RDI,
	R8,
	R9,
	R10,
	R11,
	R12,
	R13,
	R14,
	R15,
	REGISTER_COUNT,
};

enum x86_role {
	ROLE_PLAIN,
	ROLE_CONDITIONAL,
	ROLE_LOOP, /* loop, loope, loopne and jrcxz, which have no long form */
	ROLE_CALL,
	ROLE_INDIRECT_CALL,
	/* Control does not come back to the instruction after any of the rest. */
	ROLE_JUMP,
	ROLE_INDIRECT_JUMP,
	ROLE_RETURN,
	ROLE_TRAP,    /* int3, int1 and int n */
	ROLE_FAULT,   /* ud2 and hlt */
	ROLE_INVALID, /* it has no length */
	/* The runtime carries these out itself. */
	ROLE_SYSCALL,
	ROLE_XBEGIN,
	ROLE_IRET,
	/* These cannot be traced. */
	ROLE_USES_GS,
	ROLE_FAR, /* it may lead to 32-bit code, or is a 32-bit system call */
	ROLE_APX,
};

#define REX_PREFIX 0x40
#define REX_W 0x08
#define REX_R 0x04
#define REX_X 0x02
#define REX_B 0x01

#define PREFIX_FS 0x64
#define PREFIX_GS 0x65
#define PREFIX_OPERAND_SIZE 0x66
#define PREFIX_ADDRESS_SIZE 0x67

struct x86_instruction {
	/* Of a direct branch, or of a RIP-relative operand: from the instruction's end. */
	int32_t distance;
	/* A bit for each register that the encoding names. It may be a vector register instead. */
	uint16_t registers;
	uint16_t popped; /* by a return, beyond its address */
	uint8_t length;
	uint8_t role;	      /* enum x86_role */
	uint8_t opcode;	      /* its last byte */
	uint8_t rex;	      /* the bits W, R, X and B, also where a VEX or EVEX prefix has them */
	uint8_t modrm_at;     /* or 0 */
	int8_t rex_at;	      /* of the byte that holds X and B, or -1 */
	bool is_legacy : 1;   /* it has no VEX, EVEX or XOP prefix, in which X and B are inverted */
	bool is_one_byte : 1; /* its opcode has no escape */
	bool has_prefix : 1;  /* other than REX */
	bool has_fs : 1;
	bool has_short_address : 1;
	bool is_rip_relative : 1;
	bool replaces_flags : 1; /* all six arithmetic ones, without reading any */
	bool may_store : 1;	 /* elsewhere than on the stack */
};

/* False if the instruction needs more than the @size bytes. */
bool x86_decode(const uint8_t *code, size_t size, struct x86_instruction *instruction);

static inline bool x86_names(const struct x86_instruction *instruction, enum x86_register name)
{
	return instruction->registers >> name & 1;
}
