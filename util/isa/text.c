#include "util/isa/text.h"

#include <inttypes.h>

#include "util/base/cursor.h"
#include "util/isa/text_x86.h"

#if HAVE_CAPSTONE
#include <capstone/capstone.h>

void disassembler_init(struct disassembler *disassembler, enum isa_mode mode)
{
	csh handle;

	*disassembler = (struct disassembler){ .mode = mode };
	if (!isa_is_x86(mode) && !cs_open(mode == ISA_A64 ? CS_ARCH_ARM64 : CS_ARCH_ARM,
					  mode == ISA_T32 ? CS_MODE_THUMB : CS_MODE_ARM, &handle))
		disassembler->capstone = handle;
}

void disassembler_deinit(struct disassembler *disassembler)
{
	if (disassembler->capstone)
		cs_close(&disassembler->capstone);
}

static bool disassemble_arm(const struct disassembler *disassembler, const uint8_t *code,
			    size_t size, uint64_t address, struct buffer *text)
{
	struct instruction instruction;
	cs_insn *decoded;

	if (!disassembler->capstone ||
	    isa_decode_arm(disassembler->mode, code, size, address, &instruction) != ISA_DECODED ||
	    !cs_disasm(disassembler->capstone, code, size, address, 1, &decoded))
		return false;

	const char *operands = decoded->op_str;
	const char *target = branch_is_direct(instruction.kind) ? strrchr(operands, '#') : NULL;

	buffer_printf(text, *operands ? "%-6s " : "%s", decoded->mnemonic);
	buffer_append(text, operands, target ? (size_t)(target - operands) : strlen(operands));
	if (target)
		buffer_printf(text, "%" PRIx64, instruction.target);
	cs_free(decoded, 1);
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
