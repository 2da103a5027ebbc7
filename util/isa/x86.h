/* The ways to decode x86, between which isa_decode_x86() chooses. */
#pragma once

#include "util/isa/isa.h"

#define PREFIX_REX 0x40
#define REX_WIDE 0x08
#define OPCODE_ESCAPE 0x0f

#define MODRM_REGISTER 3 /* as its mod */
#define MODRM_HAS_SIB 4	 /* as its r/m */
#define BASE_IS_ABSENT 5 /* as its r/m or the SIB's base, under mod 0 */

/* Of a ModRM byte, with the SIB byte and the displacement that it asks for. */
static inline unsigned int x86_addressing_size(uint8_t modrm, uint8_t sib)
{
	static const uint8_t displacements[] = { 0, 1, 4, 0 };
	unsigned int mod = modrm >> 6;
	bool has_sib = (mod != MODRM_REGISTER) & (modrm % 8 == MODRM_HAS_SIB);
	bool lacks_base = !mod & ((has_sib ? sib : modrm) % 8 == BASE_IS_ABSENT);

	return 1 + has_sib + displacements[mod] + 4 * lacks_base;
}

/* For 64-bit code. Returns false if the instruction is not one of the common ones. */
bool x86_decode_common(const uint8_t code[ISA_MAX_LENGTH], uint64_t address,
		       struct instruction *instruction);
/* For 64-bit code: x86_decode_any(), and the instructions that Zydis may be too old for. */
enum isa_result x86_decode_recent(const uint8_t *code, size_t size, uint64_t address,
				  struct instruction *instruction);
/* Asks Zydis. */
enum isa_result x86_decode_any(enum isa_mode mode, const uint8_t *code, size_t size,
			       uint64_t address, struct instruction *instruction);
