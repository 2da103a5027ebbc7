#include "util/base/cursor.h"
#include "util/isa/isa.h"

#define A64_LENGTH 4

/* All branches, exceptions and hints are in one top-level group of encodings. */
#define BRANCH_GROUP_MASK 0x1c000000
#define BRANCH_GROUP 0x14000000

#define A64_BRANCH_IF_EQUAL 0x54000000
#define A64_RETURN 0xd65f03c0
#define A64_EXCEPTION_RETURN 0xd69f03e0

/* A first halfword from this value on starts a 32-bit Thumb instruction. */
#define T32_WIDE_PREFIX 0xe800

struct a64_pattern {
	uint32_t mask, value;
	uint8_t kind, trait;
	uint8_t offset_shift, offset_bits; /* the field that holds a direct branch's distance */
};

static const struct a64_pattern a64_patterns[] = {
	{ 0xff000000, 0x54000000, BRANCH_CONDITIONAL, TRAIT_NONE, 5, 19 },  /* b.cond, bc.cond */
	{ 0x7e000000, 0x34000000, BRANCH_CONDITIONAL, TRAIT_NONE, 5, 19 },  /* cbz, cbnz */
	{ 0x7e000000, 0x36000000, BRANCH_CONDITIONAL, TRAIT_NONE, 5, 14 },  /* tbz, tbnz */
	{ 0xfc000000, 0x14000000, BRANCH_JUMP, TRAIT_NONE, 0, 26 },	    /* b */
	{ 0xfc000000, 0x94000000, BRANCH_CALL, TRAIT_NONE, 0, 26 },	    /* bl */
	{ 0x7e000000, 0x74000000, BRANCH_CONDITIONAL, TRAIT_NONE, 5, 9 },   /* cb<cc>, cbb, cbh */
	{ 0xfeff0000, 0xd61f0000, BRANCH_INDIRECT_JUMP, TRAIT_NONE, 0, 0 }, /* br, braa, brab */
	{ 0xfeff0000, 0xd63f0000, BRANCH_INDIRECT_CALL, TRAIT_NONE, 0, 0 }, /* blr, blraa, blrab */
	{ 0xffff0000, 0xd65f0000, BRANCH_RETURN, TRAIT_NONE, 0, 0 }, /* ret, retaa, retaasppcr */
	{ 0xffc0001f, 0x5500001f, BRANCH_RETURN, TRAIT_NONE, 0, 0 }, /* retaasppc, retabsppc */
	{ 0xffff0000, 0xd69f0000, BRANCH_FAR, TRAIT_INTERRUPT_RETURN, 0, 0 },	/* eret, eretaa */
	{ 0xfffffbff, 0xd6ff03e0, BRANCH_FAR, TRAIT_INTERRUPT_RETURN, 0, 0 },	/* texit */
	{ 0xfffff0ff, 0xd50330df, BRANCH_WAYPOINT, TRAIT_NONE, 0, 0 },		/* isb */
	{ 0xffe0001c, 0xd4000000, BRANCH_NONE, TRAIT_SYSCALL, 0, 0 },		/* svc, hvc, smc */
	{ 0xffffffdf, 0xd503205f, BRANCH_NONE, TRAIT_WAIT, 0, 0 },		/* wfe, wfi */
	{ 0xffffffc0, 0xd5031000, BRANCH_NONE, TRAIT_WAIT, 0, 0 },		/* wfet, wfit */
	{ 0xffffffe0, 0xd5233060, BRANCH_NONE, TRAIT_TRANSACTION_START, 0, 0 }, /* tstart */
};

struct instruction isa_decode_a64(uint32_t word, uint64_t address)
{
	struct instruction instruction = { .length = A64_LENGTH };

	if ((word & BRANCH_GROUP_MASK) != BRANCH_GROUP)
		return instruction;
	for (size_t i = 0; i < ARRAY_SIZE(a64_patterns); i++) {
		const struct a64_pattern *pattern = &a64_patterns[i];

		if ((word & pattern->mask) != pattern->value)
			continue;
		instruction.kind = pattern->kind;
		instruction.trait = pattern->trait;
		if (pattern->offset_bits)
			instruction.target =
				address + A64_LENGTH * sign_extend(word >> pattern->offset_shift,
								   pattern->offset_bits);
		break;
	}
	return instruction;
}

uint32_t isa_a64_oldest_equivalent(uint32_t word)
{
	struct instruction instruction = isa_decode_a64(word, 0);

	switch (instruction.kind) {
	case BRANCH_CONDITIONAL:
		return A64_BRANCH_IF_EQUAL | (instruction.target / A64_LENGTH & low_bits(19)) << 5;
	case BRANCH_RETURN:
		return A64_RETURN;
	case BRANCH_FAR:
		return A64_EXCEPTION_RETURN;
	default:
		return word;
	}
}

enum isa_result isa_decode_arm(enum isa_mode mode, const uint8_t *code, size_t size,
			       uint64_t address, struct instruction *instruction)
{
	size_t length = mode == ISA_T32 && size >= 2 && load_le(code, 2) < T32_WIDE_PREFIX ? 2 : 4;

	if (size < length)
		return ISA_TRUNCATED;
	*instruction = mode == ISA_A64 ? isa_decode_a64(load_le(code, A64_LENGTH), address) :
					 (struct instruction){ .length = length };
	return ISA_DECODED;
}
