#include "util/isa/text.h"

#include <inttypes.h>

#include "util/base/cursor.h"
#include "util/base/dynamic.h"
#include "util/base/memory.h"
#include "util/isa/text_x86.h"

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
