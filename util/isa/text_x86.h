/* The x86 half of text.h. */
#pragma once

#include "util/base/buffer.h"
#include "util/isa/isa.h"

/* Appends nothing, and returns false, if @code does not start with an instruction. */
bool disassemble_x86(enum isa_mode mode, const uint8_t *code, size_t size, uint64_t address,
		     struct buffer *text);
