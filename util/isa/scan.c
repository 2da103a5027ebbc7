#include "util/isa/scan.h"

#include <Zydis/Zydis.h>

#include "util/base/cursor.h"

static void visit_x86(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operand,
		      uint64_t address, const struct address_visitor *visitor)
{
	ZyanU64 named;

	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !operand->imm.is_relative) {
		visitor->visit(visitor->context, operand->imm.value.u, ADDRESS_IMMEDIATE);
		return;
	}
	if (!ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(decoded, operand, address, &named)))
		return;
	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		visitor->visit(visitor->context, named, ADDRESS_BRANCHED);
	else if (decoded->mnemonic == ZYDIS_MNEMONIC_LEA)
		visitor->visit(visitor->context, named, ADDRESS_TAKEN);
	else if (decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_NONE && operand->size == 64)
		visitor->visit(visitor->context, named, ADDRESS_LOADED);
}

static void find_in_x86(const uint8_t *code, size_t size, uint64_t address,
			const struct address_visitor *visitor)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t at = 0; ZYAN_SUCCESS(
		     ZydisDecoderDecodeFull(&decoder, code + at, size - at, &decoded, operands));
	     at += decoded.length) {
		for (size_t i = 0; i < decoded.operand_count_visible; i++)
			visit_x86(&decoded, &operands[i], address + at, visitor);
	}
}

#define A64_SIZE 4
#define A64_REGISTERS 32
#define A64_PAGE_BITS 12
#define A64_ADR_MASK 0x9f000000
#define A64_ADR 0x10000000
#define A64_ADRP 0x90000000
#define A64_IMMEDIATE_MASK 0xffc00000
#define A64_ADD_IMMEDIATE 0x91000000
#define A64_LDR_IMMEDIATE 0xf9400000

/* Of adr, in bytes, or of adrp, in pages. */
static int64_t a64_adr_immediate(uint32_t word)
{
	return sign_extend((word >> 5 & low_bits(19)) << 2 | (word >> 29 & 3), 21);
}

/*
 * An address is built from a page, by adrp, and an offset. Branches are not followed, so an offset
 * is tried with every page that its register has been given: a resolver has only a few.
 */
static void visit_a64_offset(const uint8_t *code, size_t size, uint64_t address, uint32_t word,
			     const struct address_visitor *visitor)
{
	bool loads = (word & A64_IMMEDIATE_MASK) == A64_LDR_IMMEDIATE;
	uint64_t offset = (word >> 10 & low_bits(12)) * (loads ? sizeof(uint64_t) : 1);

	for (size_t at = 0; at < size; at += A64_SIZE) {
		uint32_t adrp = load_le(code + at, A64_SIZE);

		if ((adrp & A64_ADR_MASK) != A64_ADRP ||
		    adrp % A64_REGISTERS != (word >> 5) % A64_REGISTERS)
			continue;

		uint64_t page = ((address + at) >> A64_PAGE_BITS) + a64_adr_immediate(adrp);

		visitor->visit(visitor->context, (page << A64_PAGE_BITS) + offset,
			       loads ? ADDRESS_LOADED : ADDRESS_TAKEN);
	}
}

static void find_in_a64(const uint8_t *code, size_t size, uint64_t address,
			const struct address_visitor *visitor)
{
	for (size_t at = 0; at < size; at += A64_SIZE) {
		uint32_t word = load_le(code + at, A64_SIZE);
		struct instruction instruction = isa_decode_a64(word, address + at);

		if (branch_is_direct(instruction.kind))
			visitor->visit(visitor->context, instruction.target, ADDRESS_BRANCHED);
		else if ((word & A64_ADR_MASK) == A64_ADR)
			visitor->visit(visitor->context, address + at + a64_adr_immediate(word),
				       ADDRESS_TAKEN);
		else if ((word & A64_IMMEDIATE_MASK) == A64_ADD_IMMEDIATE ||
			 (word & A64_IMMEDIATE_MASK) == A64_LDR_IMMEDIATE)
			visit_a64_offset(code, size, address, word, visitor);
	}
}

void isa_find_addresses(enum isa_mode mode, const uint8_t *code, size_t size, uint64_t address,
			const struct address_visitor *visitor)
{
	if (mode == ISA_X86_64)
		find_in_x86(code, size, address, visitor);
	else if (mode == ISA_A64)
		find_in_a64(code, size - size % A64_SIZE, address, visitor);
}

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
#define A64_ADD_MASK 0xff000000 /* with any shift; "mov" to or from sp is an alias of this add */

static enum stack_effect a64_effect(uint32_t word)
{
	unsigned int to = word & 31;
	unsigned int from = word >> 5 & 31;

	if ((word & A64_ADD_MASK) != A64_ADD_IMMEDIATE)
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
