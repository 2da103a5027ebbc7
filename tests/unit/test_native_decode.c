/* The runtime's own x86 decoder agrees with Zydis on whatever Zydis takes for an instruction. */
#include <Zydis/Zydis.h>

#include "arch/software/native/runtime/decode.h"
#include "tests/unit/unit.h"
#include "util/base/cursor.h"

#define TRIES 400
#define ARITHMETIC_FLAGS                                                             \
	(ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_AF | ZYDIS_CPUFLAG_ZF | \
	 ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF)

struct reference {
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	const uint8_t *code;
};

static void expect(const struct reference *reference, bool holds, const char *condition)
{
	if (!holds)
		fail_msg("%s: %s, bytes %016lx", condition,
			 ZydisMnemonicGetString(reference->instruction.mnemonic),
			 be64toh(load_le64(reference->code)));
}

#define EXPECT(reference, condition) expect(reference, condition, #condition)

static bool is_part_of(ZydisRegister name, ZydisRegister whole)
{
	return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) == whole;
}

static void check_memory(const struct reference *reference, const ZydisDecodedOperand *operand,
			 const struct x86_instruction *ours)
{
	ZydisRegister base = operand->mem.base;
	bool is_relative = base == ZYDIS_REGISTER_RIP || base == ZYDIS_REGISTER_EIP;

	if (operand->encoding == ZYDIS_OPERAND_ENCODING_MODRM_RM)
		EXPECT(reference, ours->is_rip_relative == is_relative);
	if (is_relative)
		EXPECT(reference, ours->distance == operand->mem.disp.value);
	if (is_part_of(base, ZYDIS_REGISTER_R11) ||
	    is_part_of(operand->mem.index, ZYDIS_REGISTER_R11))
		EXPECT(reference, x86_names(ours, R11));
	if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE && ours->role == ROLE_PLAIN &&
	    operand->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT &&
	    !is_part_of(base, ZYDIS_REGISTER_RSP))
		EXPECT(reference, ours->may_store);
}

static void check_register(const struct reference *reference, ZydisRegister name,
			   const struct x86_instruction *ours)
{
	if (is_part_of(name, ZYDIS_REGISTER_R11) && ours->role != ROLE_SYSCALL)
		EXPECT(reference, x86_names(ours, R11) || reference->instruction.attributes &
								  ZYDIS_ATTRIB_IS_PRIVILEGED);
	/* One of these is borrowed for an operand that is out of reach. */
	if (ours->is_rip_relative && is_part_of(name, ZYDIS_REGISTER_RSI))
		EXPECT(reference, x86_names(ours, RSI));
	if (ours->is_rip_relative && is_part_of(name, ZYDIS_REGISTER_RDI))
		EXPECT(reference, x86_names(ours, RDI));
}

static void check_branch(const struct reference *reference, const struct x86_instruction *ours)
{
	static const uint8_t kinds[] = {
		[ROLE_CONDITIONAL] = BRANCH_CONDITIONAL,
		[ROLE_LOOP] = BRANCH_CONDITIONAL,
		[ROLE_CALL] = BRANCH_CALL,
		[ROLE_INDIRECT_CALL] = BRANCH_INDIRECT_CALL,
		[ROLE_JUMP] = BRANCH_JUMP,
		[ROLE_INDIRECT_JUMP] = BRANCH_INDIRECT_JUMP,
		[ROLE_RETURN] = BRANCH_RETURN,
		[ROLE_TRAP] = BRANCH_FAR,
		[ROLE_SYSCALL] = BRANCH_FAR,
		[ROLE_IRET] = BRANCH_FAR,
		[ROLE_FAR] = BRANCH_FAR,
		[ROLE_APX] = BRANCH_NONE,
	};
	struct instruction decoders;

	assert_int_equal(isa_decode_x86(ISA_X86_64, reference->code, ISA_MAX_LENGTH, 0, &decoders),
			 ISA_DECODED);
	/* In user code, the other far branches fault. */
	EXPECT(reference, kinds[ours->role] == decoders.kind ||
				  (decoders.kind == BRANCH_FAR && ours->role == ROLE_PLAIN &&
				   !ours->is_one_byte));
	if (branch_is_direct(decoders.kind))
		EXPECT(reference, decoders.target == (uint64_t)ours->length + ours->distance);
}

static void check(const struct reference *reference)
{
	const ZydisAccessedFlags *flags = reference->instruction.cpu_flags;
	struct x86_instruction ours;

	EXPECT(reference, x86_decode(reference->code, ISA_MAX_LENGTH, &ours));
	EXPECT(reference,
	       ours.length == reference->instruction.length && ours.role != ROLE_INVALID);
	EXPECT(reference,
	       !x86_decode(reference->code, ours.length - 1, &(struct x86_instruction){ 0 }));
	if (reference->instruction.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS)
		EXPECT(reference, ours.role == ROLE_USES_GS);
	if (ours.role == ROLE_USES_GS || ours.role == ROLE_FAULT)
		return;
	check_branch(reference, &ours);
	if (ours.replaces_flags)
		EXPECT(reference,
		       !(flags->tested & ARITHMETIC_FLAGS) && !(~(flags->modified | flags->set_0 |
								  flags->set_1 | flags->undefined) &
								ARITHMETIC_FLAGS));
	for (size_t i = 0; i < reference->instruction.operand_count; i++) {
		const ZydisDecodedOperand *operand = &reference->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
			check_memory(reference, operand, &ours);
		else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
			check_register(reference, operand->reg.value, &ours);
	}
}

/* Gives how many of the random instructions that begin so are valid. */
static size_t try_start(const char *start, uint64_t *seed)
{
	ZydisDecoder decoder;
	size_t valid = 0;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (int i = 0; i < TRIES * 256; i++) {
		uint8_t code[2 * ISA_MAX_LENGTH];
		struct reference reference = { .code = code };

		for (size_t at = 0; at < sizeof(code); at++) {
			*seed = *seed * 6364136223846793005 + 1442695040888963407;
			code[at] = *seed >> 56;
		}
		for (size_t at = 0; start[at]; at++)
			code[at] = start[at];
		if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, ISA_MAX_LENGTH,
							 &reference.instruction,
							 reference.operands)) ||
		    reference.instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX ||
		    starts_with(ZydisISAExtGetString(reference.instruction.meta.isa_ext), "KNC"))
			continue;
		check(&reference);
		valid++;
	}
	return valid;
}

static void test_random_instructions(UNUSED void **state)
{
	static const char *const starts[] = {
		"",	    "\x66",	"\x67",		"\xf3",		"\x49",
		"\x4f",	    "\x66\x48", "\x0f",		"\x66\x0f",	"\xf2\x0f",
		"\xf3\x0f", "\x45\x0f", "\x66\x0f\x38", "\x66\x0f\x3a", "\xc5",
		"\xc4",	    "\xc4\x41", "\xc4\xe2",	"\xc4\x63",	"\x62\xf1",
		"\x62\x52", "\x62\xf3", "\x62\xf5",	"\x8f\xe8",	"\x8f\xc9",
		"\x8f\xea",
	};
	uint64_t seed = 1;

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		assert_true(try_start(starts[i], &seed) > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_random_instructions) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
