/* Instructions as text: x86 in the AT&T syntax that objdump shows, and Arm through Capstone. */
#pragma once

#include "util/base/buffer.h"
#include "util/isa/isa.h"

struct capstone;

struct disassembler {
	enum isa_mode mode;
	struct capstone *capstone; /* or NULL */
};

void disassembler_init(struct disassembler *disassembler, enum isa_mode mode);
void disassembler_deinit(struct disassembler *disassembler);

/* False for Arm without Capstone: every instruction is then written as a raw word. */
bool disassembler_has_mnemonics(const struct disassembler *disassembler);

/*
 * Appends the instruction that lies at @address and is all of the @size bytes of @code. A direct
 * branch ends with its target, in hexadecimal without a prefix. Bytes that are no known instruction
 * are written as an assembler directive.
 */
void disassemble(const struct disassembler *disassembler, const uint8_t *code, size_t size,
		 uint64_t address, struct buffer *text);
