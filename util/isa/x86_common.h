/* The two ways to decode x86, between which isa_decode_x86() chooses. */
#pragma once

#include "util/isa/isa.h"

/* For 64-bit code. Returns false if the instruction is not one of the common ones. */
bool x86_decode_common(const uint8_t code[ISA_MAX_LENGTH], uint64_t address,
		       struct instruction *instruction);
enum isa_result x86_decode_any(enum isa_mode mode, const uint8_t *code, size_t size,
			       uint64_t address, struct instruction *instruction);
