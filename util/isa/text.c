#include "util/isa/text.h"

#include <Zydis/Zydis.h>
#include <inttypes.h>
#include <string.h>

#include "util/base/buffer.h"
#include "util/base/cursor.h"
#include "util/base/dynamic.h"
#include "util/base/memory.h"
#include "util/isa/isa.h"

/*
 * Zydis decodes, but its own AT&T style keeps Intel's mnemonics (jz, movzx, cdqe) and leaves out
 * the star of an indirect branch. People compare with objdump and gdb, so this spells as they do.
 */

#define MNEMONIC_WIDTH 6
#define PREFIX_OPERAND_SIZE 0x66
#define PREFIX_CS 0x2e
#define PREFIX_REPEAT 0xf3
#define OPCODE_NOP 0x90
#define OPCODE_X87_FIRST 0xd8

struct spelling {
	ZydisDisassembledInstruction decoded;
	const ZydisDecodedOperand *shown[ZYDIS_MAX_OPERAND_COUNT]; /* in Intel's order */
	size_t shown_count;
	struct buffer *text;
};

static const char *const renamed[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
	[ZYDIS_MNEMONIC_CBW] = "cbtw",	   [ZYDIS_MNEMONIC_CWDE] = "cwtl",
	[ZYDIS_MNEMONIC_CDQE] = "cltq",	   [ZYDIS_MNEMONIC_CWD] = "cwtd",
	[ZYDIS_MNEMONIC_CDQ] = "cltd",	   [ZYDIS_MNEMONIC_CQO] = "cqto",
	[ZYDIS_MNEMONIC_PUSHFQ] = "pushf", [ZYDIS_MNEMONIC_POPFQ] = "popf",
	[ZYDIS_MNEMONIC_PUSHFD] = "pushf", [ZYDIS_MNEMONIC_POPFD] = "popf",
};

static void append(const struct spelling *spelling, const char *string)
{
	buffer_append(spelling->text, string, strlen(string));
}

static bool is_string_operation(const ZydisDecodedInstruction *info)
{
	return info->meta.category == ZYDIS_CATEGORY_STRINGOP;
}

static bool is_transfer(const ZydisDecodedInstruction *info)
{
	return info->mnemonic == ZYDIS_MNEMONIC_CALL || info->mnemonic == ZYDIS_MNEMONIC_JMP;
}

static bool is_shift(const ZydisDecodedInstruction *info)
{
	return info->meta.category == ZYDIS_CATEGORY_SHIFT ||
	       info->meta.category == ZYDIS_CATEGORY_ROTATE;
}

static bool is_shown(const ZydisDecodedInstruction *info, const ZydisDecodedOperand *operand)
{
	if (is_string_operation(info))
		return operand->id < 2;
	if (operand->encoding == ZYDIS_OPERAND_ENCODING_MASK ||
	    operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN)
		return false;
	if (info->mnemonic == ZYDIS_MNEMONIC_NOP)
		return !operand->id;
	/* A shift by one has no count. */
	return operand->type != ZYDIS_OPERAND_TYPE_IMMEDIATE ||
	       operand->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT;
}

static void write_prefixes(const struct spelling *spelling)
{
	static const struct {
		ZydisInstructionAttributes attribute;
		const char *name;
	} prefixes[] = {
		{ ZYDIS_ATTRIB_HAS_XACQUIRE, "xacquire " },
		{ ZYDIS_ATTRIB_HAS_XRELEASE, "xrelease " },
		{ ZYDIS_ATTRIB_HAS_LOCK, "lock " },
		{ ZYDIS_ATTRIB_HAS_REP, "rep " },
		{ ZYDIS_ATTRIB_HAS_REPE, "repz " },
		{ ZYDIS_ATTRIB_HAS_REPNE, "repnz " },
		{ ZYDIS_ATTRIB_HAS_BND, "bnd " },
		{ ZYDIS_ATTRIB_HAS_NOTRACK, "notrack " },
	};
	const ZydisDecodedInstruction *info = &spelling->decoded.info;

	for (unsigned int i = 0; i < info->raw.prefix_count; i++) {
		if (info->raw.prefixes[i].type != ZYDIS_PREFIX_TYPE_IGNORED)
			continue;
		if (info->raw.prefixes[i].value == PREFIX_OPERAND_SIZE)
			append(spelling, "data16 ");
		else if (info->raw.prefixes[i].value == PREFIX_CS)
			append(spelling, "cs ");
		else if (info->raw.prefixes[i].value == PREFIX_REPEAT)
			append(spelling, "repz ");
	}
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (info->attributes & prefixes[i].attribute)
			append(spelling, prefixes[i].name);
	}
}

static const char *integer_suffix(unsigned int bits)
{
	return bits == 8 ? "b" : bits == 16 ? "w" : bits == 32 ? "l" : bits == 64 ? "q" : "";
}

static const char *x87_suffix(const ZydisDecodedOperand *memory)
{
	if (memory->element_type == ZYDIS_ELEMENT_TYPE_INT)
		return memory->size == 16 ? "s" : memory->size == 32 ? "l" : "ll";
	if (memory->element_type == ZYDIS_ELEMENT_TYPE_FLOAT80)
		return "t";
	if (memory->element_type == ZYDIS_ELEMENT_TYPE_FLOAT64)
		return "l";
	return memory->element_type == ZYDIS_ELEMENT_TYPE_FLOAT32 ? "s" : "";
}

static bool has_several_sizes(const ZydisDecodedInstruction *info)
{
	switch (info->meta.category) {
	case ZYDIS_CATEGORY_STRINGOP:
	case ZYDIS_CATEGORY_WIDENOP:
		return true;
	case ZYDIS_CATEGORY_BINARY:
	case ZYDIS_CATEGORY_BITBYTE:
	case ZYDIS_CATEGORY_DATAXFER:
	case ZYDIS_CATEGORY_LOGICAL:
	case ZYDIS_CATEGORY_ROTATE:
	case ZYDIS_CATEGORY_SHIFT:
		return info->meta.isa_ext == ZYDIS_ISA_EXT_BASE;
	default:
		return false;
	}
}

/* The size of a memory operand, where no register tells it. */
static const char *size_suffix(const struct spelling *spelling)
{
	const ZydisDecodedInstruction *info = &spelling->decoded.info;
	const ZydisDecodedOperand *memory = NULL;
	bool has_register = false;

	for (size_t i = 0; i < spelling->shown_count; i++) {
		const ZydisDecodedOperand *operand = spelling->shown[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
			memory = operand;
		else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
			has_register |= !is_shift(info) || operand->reg.value != ZYDIS_REGISTER_CL;
	}
	if (!memory)
		return "";
	if (info->meta.category == ZYDIS_CATEGORY_X87_ALU)
		return x87_suffix(memory);
	if (strstr(ZydisMnemonicGetString(info->mnemonic), "cvtsi2"))
		return integer_suffix(memory->size);
	return !has_register && has_several_sizes(info) ? integer_suffix(memory->size) : "";
}

/* For jcc, setcc and cmovcc, whose opcodes end in the condition. */
static bool write_conditional(const struct spelling *spelling, const char *name)
{
	static const char *const conditions[] = { "o", "no", "b", "ae", "e", "ne", "be", "a",
						  "s", "ns", "p", "np", "l", "ge", "le", "g" };
	const ZydisDecodedInstruction *info = &spelling->decoded.info;
	const char *stem = NULL;

	if (info->meta.category == ZYDIS_CATEGORY_SETCC)
		stem = "set";
	else if (info->meta.category == ZYDIS_CATEGORY_CMOV)
		stem = "cmov";
	else if (info->meta.category == ZYDIS_CATEGORY_COND_BR && *name == 'j' &&
		 !strstr(name, "cx"))
		stem = "j";
	if (stem)
		buffer_printf(spelling->text, "%s%s", stem,
			      conditions[info->opcode % ARRAY_SIZE(conditions)]);
	return stem;
}

/* A vector comparison has its predicate in its name: cmpltsd, and not cmpsd $1. */
static bool write_comparison(struct spelling *spelling, const char *name)
{
	static const char *const reals[] = {
		"eq", "lt", "le", "unord", "neq", "nlt", "nle", "ord"
	};
	static const char *const integers[] = { "eq", "lt", "le", NULL, "neq", "nlt", "nle", NULL };
	const char *stem = strstr(name, "cmp");

	if (!stem || spelling->shown_count < 3 || strstr(name, "str"))
		return false;

	const ZydisDecodedOperand *last = spelling->shown[spelling->shown_count - 1];

	if (last->type != ZYDIS_OPERAND_TYPE_IMMEDIATE || last->imm.value.u >= ARRAY_SIZE(reals))
		return false;

	const char *predicate = (strstr(name, "pcmp") ? integers : reals)[last->imm.value.u];
	int length = stem + strlen("cmp") - name;

	if (!predicate)
		return false;
	buffer_printf(spelling->text, "%.*s%s%s", length, name, predicate, name + length);
	spelling->shown_count--;
	return true;
}

/* AT&T swaps fsub with fsubr, and fdiv with fdivr, where the result goes to %st(i). */
static bool write_swapped_x87(const struct spelling *spelling, const char *name)
{
	const size_t stem = strlen("fsub");

	if ((strncmp(name, "fsub", stem) != 0 && strncmp(name, "fdiv", stem) != 0) ||
	    spelling->shown_count != 2 || spelling->decoded.info.opcode == OPCODE_X87_FIRST)
		return false;
	buffer_printf(spelling->text, "%.*s%s%s", (int)stem, name, name[stem] == 'r' ? "" : "r",
		      strchr(name, 'p') ? "p" : "");
	return true;
}

static void write_mnemonic(struct spelling *spelling)
{
	const ZydisDecodedInstruction *info = &spelling->decoded.info;
	const char *name = ZydisMnemonicGetString(info->mnemonic);

	if (write_conditional(spelling, name) || write_comparison(spelling, name) ||
	    write_swapped_x87(spelling, name))
		return;
	if (info->mnemonic == ZYDIS_MNEMONIC_MOVZX || info->mnemonic == ZYDIS_MNEMONIC_MOVSX ||
	    info->mnemonic == ZYDIS_MNEMONIC_MOVSXD) {
		buffer_printf(spelling->text, "%.4s%s%s", name,
			      integer_suffix(spelling->shown[1]->size),
			      integer_suffix(spelling->shown[0]->size));
		return;
	}
	if (renamed[info->mnemonic])
		name = renamed[info->mnemonic];
	else if (info->raw.imm[0].size == 64 || info->raw.disp.size == 64)
		name = "movabs";
	buffer_printf(spelling->text, "%s%.*s%s",
		      info->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ? "l" : "",
		      (int)strlen(name) - is_string_operation(info), name, size_suffix(spelling));
}

static void write_register(const struct spelling *spelling, const char *before, ZydisRegister name)
{
	buffer_printf(spelling->text, "%s%%%s", before, ZydisRegisterGetString(name));
}

static void write_memory(const struct spelling *spelling, const ZydisDecodedOperandMem *memory)
{
	const ZydisDecodedInstruction *info = &spelling->decoded.info;
	uint64_t displacement = memory->disp.value;

	if (memory->segment == ZYDIS_REGISTER_FS || memory->segment == ZYDIS_REGISTER_GS ||
	    is_string_operation(info))
		buffer_printf(spelling->text, "%%%s:", ZydisRegisterGetString(memory->segment));
	if (!memory->base && !memory->index) {
		buffer_printf(spelling->text, "0x%" PRIx64,
			      displacement & low_bits(info->address_width));
		return;
	}
	if (memory->disp.value < 0)
		buffer_printf(spelling->text, "-0x%" PRIx64, -displacement);
	else if (memory->disp.has_displacement)
		buffer_printf(spelling->text, "0x%" PRIx64, displacement);
	append(spelling, "(");
	if (memory->base)
		write_register(spelling, "", memory->base);
	if (memory->index) {
		write_register(spelling, ",", memory->index);
		buffer_printf(spelling->text, ",%u", memory->scale ? memory->scale : 1);
	}
	append(spelling, ")");
}

static uint64_t absolute_address(const struct spelling *spelling,
				 const ZydisDecodedOperand *operand)
{
	ZyanU64 address = 0;

	ZydisCalcAbsoluteAddress(&spelling->decoded.info, operand,
				 spelling->decoded.runtime_address, &address);
	return address;
}

static void write_operand(const struct spelling *spelling, const ZydisDecodedOperand *operand)
{
	const ZydisDecodedInstruction *info = &spelling->decoded.info;

	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		append(spelling, is_transfer(info) ? "*" : "");
		write_memory(spelling, &operand->mem);
	} else if (operand->type == ZYDIS_OPERAND_TYPE_POINTER) {
		buffer_printf(spelling->text, "$0x%x,$0x%x", operand->ptr.segment,
			      operand->ptr.offset);
	} else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		if (operand->imm.is_relative)
			buffer_printf(spelling->text, "%" PRIx64,
				      absolute_address(spelling, operand));
		else
			buffer_printf(spelling->text, "$0x%" PRIx64,
				      operand->imm.value.u & low_bits(info->operand_width));
	} else if (ZydisRegisterGetClass(operand->reg.value) != ZYDIS_REGCLASS_X87) {
		write_register(spelling, is_transfer(info) ? "*" : "", operand->reg.value);
	} else if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT) {
		buffer_printf(spelling->text, "%%st(%d)", ZydisRegisterGetId(operand->reg.value));
	} else {
		append(spelling, "%st");
	}
}

/* What AVX-512 adds to an operand: a broadcast to a source, a mask to the destination. */
static void write_decorations(const struct spelling *spelling, const ZydisDecodedOperand *operand)
{
	const ZydisDecodedInstruction *info = &spelling->decoded.info;

	if (info->encoding != ZYDIS_INSTRUCTION_ENCODING_EVEX)
		return;
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && info->raw.evex.b && operand->size)
		buffer_printf(spelling->text, "{1to%u}", info->avx.vector_length / operand->size);
	if (!operand->id && info->avx.mask.reg > ZYDIS_REGISTER_K0) {
		write_register(spelling, "{", info->avx.mask.reg);
		append(spelling, info->raw.evex.z ? "}{z}" : "}");
	}
}

static void write_operands(const struct spelling *spelling)
{
	static const char *const roundings[ZYDIS_ROUNDING_MODE_MAX_VALUE + 1] = {
		[ZYDIS_ROUNDING_MODE_INVALID] = "{sae},", [ZYDIS_ROUNDING_MODE_RN] = "{rn-sae},",
		[ZYDIS_ROUNDING_MODE_RD] = "{rd-sae},",	  [ZYDIS_ROUNDING_MODE_RU] = "{ru-sae},",
		[ZYDIS_ROUNDING_MODE_RZ] = "{rz-sae},",
	};
	const ZydisDecodedInstruction *info = &spelling->decoded.info;
	const ZydisDecodedOperand *relative = NULL;

	if (info->avx.has_sae || info->avx.rounding.mode)
		append(spelling, roundings[info->avx.rounding.mode]);
	for (size_t i = spelling->shown_count; i--;) {
		const ZydisDecodedOperand *operand = spelling->shown[i];

		write_operand(spelling, operand);
		write_decorations(spelling, operand);
		append(spelling, i ? "," : "");
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    operand->mem.base == ZYDIS_REGISTER_RIP)
			relative = operand;
	}
	if (relative)
		buffer_printf(spelling->text, "  # %" PRIx64, absolute_address(spelling, relative));
}

static void choose_operands(struct spelling *spelling)
{
	const ZydisDecodedInstruction *info = &spelling->decoded.info;

	for (unsigned int i = 0; i < info->operand_count; i++) {
		if (is_shown(info, &spelling->decoded.operands[i]))
			spelling->shown[spelling->shown_count++] = &spelling->decoded.operands[i];
	}
}

/* Appends nothing, and returns false, if @code does not start with an instruction. */
static bool disassemble_x86(enum isa_mode mode, const uint8_t *code, size_t size, uint64_t address,
			    struct buffer *text)
{
	static const ZydisMachineMode machines[] = {
		[ISA_X86_64] = ZYDIS_MACHINE_MODE_LONG_64,
		[ISA_X86_32] = ZYDIS_MACHINE_MODE_LEGACY_32,
		[ISA_X86_16] = ZYDIS_MACHINE_MODE_LEGACY_16,
	};
	struct spelling spelling = { .text = text };
	size_t start = text->size;

	if (!ZYAN_SUCCESS(
		    ZydisDisassembleATT(machines[mode], address, code, size, &spelling.decoded)))
		return false;
	if (size == 2 && code[0] == PREFIX_OPERAND_SIZE && code[1] == OPCODE_NOP) {
		append(&spelling, "xchg   %ax,%ax");
		return true;
	}
	choose_operands(&spelling);
	write_prefixes(&spelling);
	write_mnemonic(&spelling);
	if (spelling.shown_count) {
		do
			append(&spelling, " ");
		while (text->size - start <= MNEMONIC_WIDTH);
		write_operands(&spelling);
	}
	return true;
}

#if HAVE_CAPSTONE
#include <capstone/capstone.h>

struct capstone {
	DYNAMIC_MEMBER(cs_open);
	DYNAMIC_MEMBER(cs_close);
	DYNAMIC_MEMBER(cs_disasm);
	DYNAMIC_MEMBER(cs_free);
	csh handle;
};

static bool capstone_open(struct capstone *capstone, enum isa_mode mode)
{
	const struct dynamic_function functions[] = {
		DYNAMIC_FUNCTION(capstone, cs_open),
		DYNAMIC_FUNCTION(capstone, cs_close),
		DYNAMIC_FUNCTION(capstone, cs_disasm),
		DYNAMIC_FUNCTION(capstone, cs_free),
	};
	struct error *error =
		dynamic_load("libcapstone", CS_API_MAJOR, functions, ARRAY_SIZE(functions));

	if (error) {
		error_destroy(error);
		return false;
	}
	return !capstone->cs_open(mode == ISA_A64 ? CS_ARCH_ARM64 : CS_ARCH_ARM,
				  mode == ISA_T32 ? CS_MODE_THUMB : CS_MODE_ARM, &capstone->handle);
}

void disassembler_init(struct disassembler *disassembler, enum isa_mode mode)
{
	struct capstone capstone;

	*disassembler = (struct disassembler){ .mode = mode };
	if (!isa_is_x86(mode) && capstone_open(&capstone, mode))
		disassembler->capstone = xmemdup(&capstone, sizeof(capstone));
}

void disassembler_deinit(struct disassembler *disassembler)
{
	struct capstone *capstone = disassembler->capstone;

	if (capstone)
		capstone->cs_close(&capstone->handle);
	free(capstone);
}

static bool disassemble_arm(const struct disassembler *disassembler, const uint8_t *code,
			    size_t size, uint64_t address, struct buffer *text)
{
	const struct capstone *capstone = disassembler->capstone;
	struct instruction instruction;
	cs_insn *decoded;

	if (!capstone ||
	    isa_decode_arm(disassembler->mode, code, size, address, &instruction) != ISA_DECODED ||
	    !capstone->cs_disasm(capstone->handle, code, size, address, 1, &decoded))
		return false;

	const char *operands = decoded->op_str;
	const char *target = branch_is_direct(instruction.kind) ? strrchr(operands, '#') : NULL;

	buffer_printf(text, *operands ? "%-6s " : "%s", decoded->mnemonic);
	buffer_append(text, operands, target ? (size_t)(target - operands) : strlen(operands));
	if (target)
		buffer_printf(text, "%" PRIx64, instruction.target);
	capstone->cs_free(decoded, 1);
	return true;
}
#else
void disassembler_init(struct disassembler *disassembler, enum isa_mode mode)
{
	*disassembler = (struct disassembler){ .mode = mode };
}

void disassembler_deinit(struct disassembler *disassembler UNUSED)
{
}

static bool disassemble_arm(const struct disassembler *disassembler UNUSED,
			    const uint8_t *code UNUSED, size_t size UNUSED, uint64_t address UNUSED,
			    struct buffer *text UNUSED)
{
	return false;
}
#endif

bool disassembler_has_mnemonics(const struct disassembler *disassembler)
{
	return isa_is_x86(disassembler->mode) || disassembler->capstone;
}

static void write_bytes(const uint8_t *code, size_t size, struct buffer *text)
{
	for (size_t i = 0; i < size; i++)
		buffer_printf(text, "%s0x%02x", i ? "," : ".byte  ", code[i]);
}

static void write_word(enum isa_mode mode, uint32_t word, uint64_t address, struct buffer *text)
{
	struct instruction instruction = isa_decode_a64(word, address);

	buffer_printf(text, ".inst  0x%08" PRIx32, word);
	if (mode == ISA_A64 && branch_is_direct(instruction.kind))
		buffer_printf(text, " // to %" PRIx64, instruction.target);
}

void disassemble(const struct disassembler *disassembler, const uint8_t *code, size_t size,
		 uint64_t address, struct buffer *text)
{
	enum isa_mode mode = disassembler->mode;

	if (isa_is_x86(mode) ? disassemble_x86(mode, code, size, address, text) :
			       disassemble_arm(disassembler, code, size, address, text))
		return;
	if ((mode == ISA_A64 || mode == ISA_A32) && size == sizeof(uint32_t))
		write_word(mode, load_le(code, size), address, text);
	else
		write_bytes(code, size, text);
}
