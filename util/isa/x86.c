#include "util/isa/x86.h"

#include <Zydis/Zydis.h>

#include "util/base/cursor.h"

/*
 * A short cut for the integer instructions that make up nearly all compiled 64-bit code. A program
 * such as a compiler runs a million different ones, and Zydis takes ten times as long for each. A
 * test tries every encoding that this accepts against Zydis.
 */

#define PREFIX_OPERAND_SIZE 0x66
/* The index of an opcode that follows the escape. */
#define ESCAPED(opcode) (0x100 + (opcode))

enum immediate {
	IMMEDIATE_NONE,
	IMMEDIATE_BYTE,
	IMMEDIATE_WORD, /* of the operand size, but at most four bytes */
	IMMEDIATE_FULL, /* of the operand size */
};

/* A bit for each value of ModRM's reg field. */
#define ANY_REG 0xff
#define REG(value) (1 << (value))

struct opcode_form {
	uint8_t regs; /* with which it is taken; 0 for an opcode that is left to Zydis */
	uint8_t has_modrm : 1;
	uint8_t needs_memory : 1;
	uint8_t immediate : 2;
	uint8_t kind : 4;
};

/* clang-format off */
#define BARE(operand) { ANY_REG, .immediate = IMMEDIATE_##operand }
#define MODRM(operand) { ANY_REG, true, .immediate = IMMEDIATE_##operand }
#define GROUP(regs, operand) { regs, true, .immediate = IMMEDIATE_##operand }
#define BRANCH(how, operand) { ANY_REG, .immediate = IMMEDIATE_##operand, .kind = BRANCH_##how }
#define ARITHMETIC(first) \
	[(first) ... (first) + 3] = MODRM(NONE), [(first) + 4] = BARE(BYTE), [(first) + 5] = BARE(WORD)

static const struct opcode_form forms[ESCAPED(UINT8_MAX) + 1] = {
	ARITHMETIC(0x00), ARITHMETIC(0x08), ARITHMETIC(0x10), ARITHMETIC(0x18), /* add or adc sbb */
	ARITHMETIC(0x20), ARITHMETIC(0x28), ARITHMETIC(0x30), ARITHMETIC(0x38), /* and sub xor cmp */
	[0x50 ... 0x5f] = BARE(NONE),						/* push, pop */
	[0x63] = MODRM(NONE),							/* movsxd */
	[0x68] = BARE(WORD), [0x6a] = BARE(BYTE),				/* push */
	[0x69] = MODRM(WORD), [0x6b] = MODRM(BYTE),				/* imul */
	[0x70 ... 0x7f] = BRANCH(CONDITIONAL, BYTE),
	[0x80] = MODRM(BYTE), [0x81] = MODRM(WORD), [0x83] = MODRM(BYTE),	/* arithmetic */
	[0x84 ... 0x8b] = MODRM(NONE),						/* test xchg mov */
	[0x8d] = { ANY_REG, true, .needs_memory = true },			/* lea */
	[0x90 ... 0x99] = BARE(NONE),						/* xchg, widening */
	[0xa8] = BARE(BYTE), [0xa9] = BARE(WORD),				/* test */
	[0xb0 ... 0xb7] = BARE(BYTE), [0xb8 ... 0xbf] = BARE(FULL),		/* mov */
	[0xc0 ... 0xc1] = MODRM(BYTE), [0xd0 ... 0xd3] = MODRM(NONE),		/* shifts */
	[0xc3] = BRANCH(RETURN, NONE),
	[0xc6] = GROUP(REG(0), BYTE), [0xc7] = GROUP(REG(0), WORD),		/* mov */
	[0xc9] = BARE(NONE),							/* leave */
	[0xe8] = BRANCH(CALL, WORD), [0xe9] = BRANCH(JUMP, WORD), [0xeb] = BRANCH(JUMP, BYTE),
	[0xf6] = GROUP(REG(0), BYTE),						/* test */
	[0xf7] = GROUP(ANY_REG & ~(REG(0) | REG(1)), NONE),			/* not neg mul div */
	[ESCAPED(0x10) ... ESCAPED(0x11)] = MODRM(NONE),			/* movups */
	[ESCAPED(0x1f)] = MODRM(NONE),						/* nop */
	[ESCAPED(0x28) ... ESCAPED(0x29)] = MODRM(NONE),			/* movaps */
	[ESCAPED(0x40) ... ESCAPED(0x4f)] = MODRM(NONE),			/* cmov */
	[ESCAPED(0x6e) ... ESCAPED(0x6f)] = MODRM(NONE),			/* movd, movdqa */
	[ESCAPED(0x80) ... ESCAPED(0x8f)] = BRANCH(CONDITIONAL, WORD),
	[ESCAPED(0x90) ... ESCAPED(0x9f)] = MODRM(NONE),			/* set */
	[ESCAPED(0xa3)] = MODRM(NONE), [ESCAPED(0xaf)] = MODRM(NONE),		/* bt, imul */
	[ESCAPED(0xb6) ... ESCAPED(0xb7)] = MODRM(NONE),			/* movzx */
	[ESCAPED(0xbc) ... ESCAPED(0xbf)] = MODRM(NONE),			/* bsf bsr movsx */
	[ESCAPED(0xef)] = MODRM(NONE),						/* pxor */
};
/* clang-format on */

/*
 * Instructions follow each other at random, so this is written to branch little on what it
 * meets.
 */
bool x86_decode_common(const uint8_t code[ISA_MAX_LENGTH], uint64_t address,
		       struct instruction *instruction)
{
	static const uint8_t immediates[2][2][4] = {
		{ { 0, 1, 4, 4 }, { 0, 1, 2, 2 } },
		{ { 0, 1, 4, 8 }, { 0, 1, 4, 8 } },
	};
	bool is_narrow = code[0] == PREFIX_OPERAND_SIZE;
	const uint8_t *next = code + is_narrow;
	bool has_rex = (*next & 0xf0) == PREFIX_REX;
	bool is_wide = has_rex & !!(*next & REX_WIDE);
	bool is_escaped = next[has_rex] == OPCODE_ESCAPE;

	next += has_rex + is_escaped;

	struct opcode_form form = forms[ESCAPED(0) * is_escaped + *next++];
	uint8_t modrm = *next;
	unsigned int immediate = immediates[is_wide][is_narrow][form.immediate];
	bool lacks_memory = form.needs_memory & (modrm >> 6 == MODRM_REGISTER);
	bool is_narrow_branch = is_narrow & (form.kind != BRANCH_NONE);

	if (!(form.regs & REG(modrm >> 3 & 7)) || lacks_memory || is_narrow_branch)
		return false;
	next += form.has_modrm * x86_addressing_size(modrm, next[1]);
	*instruction = (struct instruction){ .length = next + immediate - code, .kind = form.kind };
	if (branch_is_direct(form.kind))
		instruction->target =
			address + instruction->length + sign_extend(load_le64(next), 8 * immediate);
	return true;
}

#define OPCODE_MOV_TO_CONTROL 0x22
#define OPCODE_CALL_RELATIVE 0xe8
#define OPCODE_JUMP_RELATIVE 0xe9
#define OPCODE_JUMP_SHORT 0xeb
#define OPCODE_JRCXZ 0xe3
#define OPCODE_LOOPNE 0xe0

static bool is_conditional_branch(const ZydisDecodedInstruction *decoded)
{
	if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return false;
	if (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F)
		return (decoded->opcode & 0xf0) == 0x80;
	return decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
	       ((decoded->opcode & 0xf0) == 0x70 ||
		(decoded->opcode >= OPCODE_LOOPNE && decoded->opcode <= OPCODE_JRCXZ));
}

static bool is_repeated_string_operation(const ZydisDecodedInstruction *decoded)
{
	uint8_t opcode = decoded->opcode;

	if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
	    decoded->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT)
		return false;
	/* ins and outs; movs and cmps; stos, lods and scas */
	if ((opcode & 0xfc) != 0x6c && (opcode & 0xfc) != 0xa4 && (opcode < 0xaa || opcode > 0xaf))
		return false;
	for (unsigned int i = 0; i < decoded->raw.prefix_count; i++) {
		if ((decoded->raw.prefixes[i].value & 0xfe) == 0xf2)
			return true;
	}
	return false;
}

static enum instruction_trait far_trait(const ZydisDecodedInstruction *decoded)
{
	bool far = decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;

	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_SYSCALL:
	case ZYDIS_MNEMONIC_SYSENTER:
		return TRAIT_SYSCALL;
	case ZYDIS_MNEMONIC_SYSRET:
	case ZYDIS_MNEMONIC_SYSEXIT:
		return TRAIT_SYSRET;
	case ZYDIS_MNEMONIC_INT:
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_VMCALL:
		return TRAIT_INTERRUPT;
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_UIRET:
		return TRAIT_INTERRUPT_RETURN;
	case ZYDIS_MNEMONIC_VMLAUNCH:
	case ZYDIS_MNEMONIC_VMRESUME:
		return TRAIT_VM_ENTRY;
	case ZYDIS_MNEMONIC_JMP:
		return far ? TRAIT_FAR_JUMP : TRAIT_NONE;
	case ZYDIS_MNEMONIC_CALL:
		return far ? TRAIT_FAR_CALL : TRAIT_NONE;
	case ZYDIS_MNEMONIC_RET:
		return far ? TRAIT_FAR_RETURN : TRAIT_NONE;
	default:
		return TRAIT_NONE;
	}
}

static enum branch_kind near_kind(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return decoded->opcode == OPCODE_CALL_RELATIVE ? BRANCH_CALL : BRANCH_INDIRECT_CALL;
	case ZYDIS_MNEMONIC_JMP:
		return decoded->opcode == OPCODE_JUMP_RELATIVE ||
				       decoded->opcode == OPCODE_JUMP_SHORT ?
			       BRANCH_JUMP :
			       BRANCH_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_RET:
		return BRANCH_RETURN;
	default:
		return is_conditional_branch(decoded) ? BRANCH_CONDITIONAL : BRANCH_NONE;
	}
}

static enum instruction_trait plain_trait(const ZydisDecodedInstruction *decoded)
{
	if (decoded->mnemonic == ZYDIS_MNEMONIC_PTWRITE)
		return TRAIT_PTWRITE;
	if (decoded->mnemonic == ZYDIS_MNEMONIC_MOV && decoded->opcode_map == ZYDIS_OPCODE_MAP_0F &&
	    decoded->opcode == OPCODE_MOV_TO_CONTROL && decoded->raw.modrm.reg == 3)
		return TRAIT_WRITE_CR3;
	return is_repeated_string_operation(decoded) ? TRAIT_REPEAT : TRAIT_NONE;
}

static void decoder_init(ZydisDecoder *decoder, enum isa_mode mode)
{
	if (mode == ISA_X86_64)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	else if (mode == ISA_X86_32)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
	else
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LEGACY_16, ZYDIS_STACK_WIDTH_16);
	ZydisDecoderEnableMode(decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
}

enum isa_result x86_decode_any(enum isa_mode mode, const uint8_t *code, size_t size,
			       uint64_t address, struct instruction *instruction)
{
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	if (!size)
		return ISA_TRUNCATED;
	decoder_init(&decoder, mode);

	ZyanStatus status = ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, &decoded);

	if (!ZYAN_SUCCESS(status))
		return status == ZYDIS_STATUS_NO_MORE_DATA ? ISA_TRUNCATED : ISA_INVALID;

	*instruction =
		(struct instruction){ .length = decoded.length, .trait = far_trait(&decoded) };
	instruction->kind = instruction->trait ? BRANCH_FAR : near_kind(&decoded);
	if (instruction->kind == BRANCH_NONE) {
		instruction->trait = plain_trait(&decoded);
	} else if (branch_is_direct(instruction->kind)) {
		instruction->target = address + decoded.length + decoded.raw.imm[0].value.s;
		if (mode != ISA_X86_64)
			instruction->target &= UINT32_MAX;
	}
	return ISA_DECODED;
}

enum isa_result isa_decode_x86(enum isa_mode mode, const uint8_t *code, size_t size,
			       uint64_t address, struct instruction *instruction)
{
	if (mode != ISA_X86_64 || !size)
		return x86_decode_any(mode, code, size, address, instruction);
	if (size >= ISA_MAX_LENGTH && x86_decode_common(code, address, instruction))
		return ISA_DECODED;
	return x86_decode_recent(code, size, address, instruction);
}
