#include "util/isa/stack_switch.h"

#include "util/base/cursor.h"

enum stack_effect {
	EFFECT_NONE,
	EFFECT_LOAD,  /* the stack pointer gets a value from elsewhere */
	EFFECT_FRAME, /* it is copied to the frame pointer, or set from that */
};

#define X86_SP 4
#define X86_BP 5
#define X86_REX 0x40
#define X86_REX_R 4
#define X86_REX_B 1
#define X86_MOD_REGISTER 3

enum x86_opcode {
	X86_POP_SP = 0x5c,
	X86_XCHG = 0x87,
	X86_MOV_TO_RM = 0x89,
	X86_MOV_FROM_RM = 0x8b,
	X86_LEA = 0x8d,
	X86_LEAVE = 0xc9,
};

static enum stack_effect x86_move_effect(unsigned int to, unsigned int from)
{
	if ((to == X86_SP && from == X86_BP) || (to == X86_BP && from == X86_SP))
		return EFFECT_FRAME;
	return to == X86_SP ? EFFECT_LOAD : EFFECT_NONE;
}

static enum stack_effect x86_effect(enum isa_mode mode, struct cursor code)
{
	uint8_t opcode = cursor_u8(&code);
	uint8_t rex = mode == ISA_X86_64 && (opcode & 0xf0) == X86_REX ? opcode : 0;

	if (rex)
		opcode = cursor_u8(&code);

	uint8_t modrm = cursor_u8(&code);
	bool is_register = modrm >> 6 == X86_MOD_REGISTER;
	bool has_sib = !is_register && (modrm & 7) == X86_SP;
	unsigned int reg = (modrm >> 3 & 7) | (rex & X86_REX_R ? 8 : 0);
	unsigned int base = ((has_sib ? cursor_u8(&code) : modrm) & 7) | (rex & X86_REX_B ? 8 : 0);
	/* Without a displacement, the number of the frame pointer means no base at all. */
	bool is_in_frame = base == X86_SP || (base == X86_BP && modrm >> 6);

	switch (opcode) {
	case X86_POP_SP:
		return rex & X86_REX_B ? EFFECT_NONE : EFFECT_LOAD;
	case X86_LEAVE:
		return EFFECT_FRAME;
	case X86_LEA:
		return reg == X86_SP && base == X86_BP ? EFFECT_FRAME : EFFECT_NONE;
	case X86_XCHG:
		return reg == X86_SP || (is_register && base == X86_SP) ? EFFECT_LOAD : EFFECT_NONE;
	case X86_MOV_TO_RM:
		return is_register ? x86_move_effect(base, reg) : EFFECT_NONE;
	case X86_MOV_FROM_RM:
		if (is_register)
			return x86_move_effect(reg, base);
		return reg == X86_SP && !is_in_frame ? EFFECT_LOAD : EFFECT_NONE;
	default:
		return EFFECT_NONE;
	}
}

#define A64_FP 29
#define A64_SP 31
#define A64_ADD_IMMEDIATE 0x91 /* the top byte; "mov" to or from sp is an alias of it */

static enum stack_effect a64_effect(uint32_t word)
{
	unsigned int to = word & 31;
	unsigned int from = word >> 5 & 31;

	if (word >> 24 != A64_ADD_IMMEDIATE)
		return EFFECT_NONE;
	if ((to == A64_SP && from == A64_FP) || (to == A64_FP && from == A64_SP))
		return EFFECT_FRAME;
	return to == A64_SP && from != A64_SP ? EFFECT_LOAD : EFFECT_NONE;
}

static enum stack_effect instruction_effect(enum isa_mode mode, struct cursor code)
{
	if (mode == ISA_A64)
		return a64_effect(cursor_u32(&code));
	return isa_is_x86(mode) ? x86_effect(mode, code) : EFFECT_NONE;
}

struct stack_usage isa_stack_usage(enum isa_mode mode, const uint8_t *code, size_t size)
{
	struct stack_usage usage = { 0 };
	struct instruction next;

	for (size_t at = 0;
	     at < size && isa_decode(mode, code + at, size - at, 0, &next) == ISA_DECODED;
	     at += next.length) {
		enum stack_effect effect =
			instruction_effect(mode, cursor_over(code + at, next.length));

		usage.loads |= effect == EFFECT_LOAD;
		if (effect != EFFECT_NONE)
			usage.ends_loaded = effect == EFFECT_LOAD;
		usage.is_compiled |= effect == EFFECT_FRAME || branch_is_call(next.kind);
	}
	return usage;
}
