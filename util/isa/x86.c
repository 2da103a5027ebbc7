#include <Zydis/Zydis.h>

#include "util/isa/x86_common.h"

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
