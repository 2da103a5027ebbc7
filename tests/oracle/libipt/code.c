#include "tests/oracle/libipt/code.h"

#include <Zydis/Zydis.h>
#include <inttypes.h>

#include "tests/oracle/tool.h"

static enum pt_insn_class classify(const ZydisDecodedInstruction *instruction)
{
	if (instruction->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
		return ptic_far_jump;

	switch (instruction->meta.category) {
	case ZYDIS_CATEGORY_COND_BR:
		return ptic_cond_jump;
	case ZYDIS_CATEGORY_UNCOND_BR:
		return ptic_jump;
	case ZYDIS_CATEGORY_CALL:
		return ptic_call;
	case ZYDIS_CATEGORY_RET:
		return ptic_return;
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_INTERRUPT:
		return ptic_far_call;
	default:
		return ptic_other;
	}
}

struct code code_at(const struct recording *recording, int section_id, uint64_t address)
{
	uint8_t bytes[pt_max_insn_size];
	int size = must_ipt(
		pt_iscache_read(recording->cache, bytes, sizeof(bytes), section_id, address),
		"code");
	ZydisDecodedInstruction instruction;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &instruction)))
		errx(1, "no instruction at %#" PRIx64, address);

	struct code code = { .class = classify(&instruction), .size = instruction.length };

	if (instruction.raw.imm[0].is_relative)
		code.target = address + code.size + instruction.raw.imm[0].value.s;
	return code;
}
