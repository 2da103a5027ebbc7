#include "util/isa/addresses.h"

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
