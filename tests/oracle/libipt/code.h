/* libipt's blocks do not say what is in them. This reads an instruction of one. */
#pragma once

#include "tests/oracle/libipt/recording.h"

struct code {
	uint64_t target; /* of a direct near branch, else 0 */
	enum pt_insn_class class;
	uint8_t size;
};

/* It must be 64-bit code. */
struct code code_at(const struct recording *recording, int section_id, uint64_t address);
