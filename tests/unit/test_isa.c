#include <string.h>

#include "tests/unit/unit.h"
#include "util/isa/x86.h"

#define ADDRESS 0x1000

TEST(x86_branches_are_classified)
{
	static const struct {
		const char *code;
		uint8_t length, kind, trait;
		uint64_t target;
	} cases[] = {
		{ "\x74\xfe", 2, BRANCH_CONDITIONAL, TRAIT_NONE, ADDRESS },
		{ "\x0f\x85\x10\x00\x00\x00", 6, BRANCH_CONDITIONAL, TRAIT_NONE, ADDRESS + 0x16 },
		{ "\xe2\x02", 2, BRANCH_CONDITIONAL, TRAIT_NONE, ADDRESS + 4 },
		{ "\xf2\xe9\x00\x01\x00\x00", 6, BRANCH_JUMP, TRAIT_NONE, ADDRESS + 0x106 },
		{ "\xe8\xfb\xff\xff\xff", 5, BRANCH_CALL, TRAIT_NONE, ADDRESS },
		{ "\x3e\xff\xe0", 3, BRANCH_INDIRECT_JUMP, TRAIT_NONE, 0 },
		{ "\xff\x15\x00\x00\x00\x00", 6, BRANCH_INDIRECT_CALL, TRAIT_NONE, 0 },
		{ "\xf3\xc3", 2, BRANCH_RETURN, TRAIT_NONE, 0 },
		{ "\xcb", 1, BRANCH_FAR, TRAIT_FAR_RETURN, 0 },
		{ "\xff\x28", 2, BRANCH_FAR, TRAIT_FAR_JUMP, 0 },
		{ "\x0f\x05", 2, BRANCH_FAR, TRAIT_SYSCALL, 0 },
		{ "\x48\xcf", 2, BRANCH_FAR, TRAIT_INTERRUPT_RETURN, 0 },
		{ "\xf3\xa4", 2, BRANCH_NONE, TRAIT_REPEAT, 0 },
		{ "\xf3\x0f\xae\xe0", 4, BRANCH_NONE, TRAIT_PTWRITE, 0 },
		{ "\x0f\x22\xd8", 3, BRANCH_NONE, TRAIT_WRITE_CR3, 0 },
		{ "\xc7\xf8\x00\x00\x00\x00", 6, BRANCH_NONE, TRAIT_NONE, 0 }, /* xbegin */
		{ "\xc5\xfd\x74\x07", 4, BRANCH_NONE, TRAIT_NONE, 0 }, /* has the opcode of je */
		/* Intel APX, FRED, AVX10.2 and others that Zydis 4.0 does not know. */
		{ "\xd5\x18\x89\xc0", 4, BRANCH_NONE, TRAIT_NONE, 0 },	    /* mov %rax,%r16 */
		{ "\xd5\xd8\xaf\xc1", 4, BRANCH_NONE, TRAIT_NONE, 0 },	    /* imul %r17,%r16 */
		{ "\xd5\x18\xb8zzzzzzzz", 11, BRANCH_NONE, TRAIT_NONE, 0 }, /* movabs */
		{ "\xd5\x10\xff\xd0", 4, BRANCH_INDIRECT_CALL, TRAIT_NONE, 0 },
		{ "\x3e\xd5\x10\xff\x60\x08", 6, BRANCH_INDIRECT_JUMP, TRAIT_NONE, 0 },
		{ "\xf3\xd5\x90\xae\xe0", 5, BRANCH_NONE, TRAIT_PTWRITE, 0 },
		{ "\xd5\x00\xa1zzzzzzzz", 11, BRANCH_INDIRECT_JUMP, TRAIT_NONE, 0 }, /* jmpabs */
		{ "\x62\xf4\xf4\x18\x01\xd8", 6, BRANCH_NONE, TRAIT_NONE, 0 },	     /* add */
		{ "\x62\xf4\x75\x18\x81\xc0zz", 8, BRANCH_NONE, TRAIT_NONE, 0 },    /* of 16 bits */
		{ "\x62\xf4\x84\x04\xf7\xc0zzzz", 10, BRANCH_NONE, TRAIT_NONE, 0 }, /* ctest */
		{ "\x62\xf4\xf4\x18\xf7\xd8", 6, BRANCH_NONE, TRAIT_NONE, 0 },	    /* neg */
		{ "\x62\xf9\x7c\x48\x10\x40\x01", 7, BRANCH_NONE, TRAIT_NONE, 0 },  /* from %r16 */
		{ "\x62\xf3\x7d\x48\x52\xc1z", 7, BRANCH_NONE, TRAIT_NONE, 0 },	    /* vminmaxps */
		{ "\xc4\xe7\x7b\xf8\xc0zzzz", 9, BRANCH_NONE, TRAIT_NONE, 0 },	    /* urdmsr */
		{ "\xf2\x0f\x00\xf7", 4, BRANCH_NONE, TRAIT_NONE, 0 },		    /* lkgs */
		{ "\x48\x0f\x38\x8b\x07", 5, BRANCH_NONE, TRAIT_NONE, 0 },	    /* movrs */
		{ "\xf3\x0f\x01\xca", 4, BRANCH_FAR, TRAIT_INTERRUPT_RETURN, 0 },   /* eretu */
		{ "\xf2\x0f\x01\xca", 4, BRANCH_FAR, TRAIT_INTERRUPT_RETURN, 0 },   /* erets */
		{ "\x0f\x01\xca", 3, BRANCH_NONE, TRAIT_NONE, 0 },		    /* clac */
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const uint8_t *code = (const uint8_t *)cases[i].code;
		struct instruction found;

		assert_int_equal(isa_decode(ISA_X86_64, code, cases[i].length - 1, ADDRESS, &found),
				 ISA_TRUNCATED);
		assert_int_equal(isa_decode(ISA_X86_64, code, cases[i].length, ADDRESS, &found),
				 ISA_DECODED);
		assert_int_equal(found.length, cases[i].length);
		assert_int_equal(found.kind, cases[i].kind);
		assert_int_equal(found.trait, cases[i].trait);
		assert_int_equal(found.target, cases[i].target);
	}
}

TEST(a64_branches_are_classified)
{
	static const struct {
		uint32_t word;
		uint8_t kind;
		uint64_t target;
	} cases[] = {
		{ 0x54ffffe1, BRANCH_CONDITIONAL, ADDRESS - 4 }, /* b.ne */
		{ 0x54000051, BRANCH_CONDITIONAL, ADDRESS + 8 }, /* bc.ne */
		{ 0xb4000040, BRANCH_CONDITIONAL, ADDRESS + 8 }, /* cbz */
		{ 0x3707ffe0, BRANCH_CONDITIONAL, ADDRESS - 4 }, /* tbnz */
		{ 0x97ffffff, BRANCH_CALL, ADDRESS - 4 },
		{ 0xd71f0801, BRANCH_INDIRECT_JUMP, 0 },	 /* braa */
		{ 0xd73f0801, BRANCH_INDIRECT_CALL, 0 },	 /* blraa */
		{ 0xd65f0bff, BRANCH_RETURN, 0 },		 /* retaa */
		{ 0xd69f03e0, BRANCH_FAR, 0 },			 /* eret */
		{ 0xd6ff03e0, BRANCH_FAR, 0 },			 /* texit */
		{ 0xd6ff07e0, BRANCH_FAR, 0 },			 /* texit nb */
		{ 0x5500003f, BRANCH_RETURN, 0 },		 /* retaasppc */
		{ 0xf4c13fe0, BRANCH_CONDITIONAL, ADDRESS - 4 }, /* cbeq with a register */
		{ 0x75e08040, BRANCH_CONDITIONAL, ADDRESS + 8 }, /* cbne with a number */
		{ 0x74c18040, BRANCH_CONDITIONAL, ADDRESS + 8 }, /* cbbeq */
		{ 0xd5033fdf, BRANCH_WAYPOINT, 0 },		 /* isb */
		{ 0xd503233f, BRANCH_NONE, 0 },			 /* paciasp */
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct instruction found = isa_decode_a64(cases[i].word, ADDRESS);
		struct instruction older =
			isa_decode_a64(isa_a64_oldest_equivalent(cases[i].word), ADDRESS);

		assert_int_equal(found.kind, cases[i].kind);
		assert_int_equal(found.target, cases[i].target);
		assert_int_equal(older.kind, found.kind);
		assert_int_equal(older.target, found.target);
	}
}

/* Tries each ModRM byte, with a SIB that has a base and one that has none. */
static size_t assert_short_cut_agrees(const uint8_t *start, size_t size)
{
	static const uint8_t rest[ISA_MAX_LENGTH] = { 0, 0, 0x91, 0xa2, 0xb3, 0xc4, 0xd5, 0xe6 };
	size_t taken = 0;

	for (unsigned int variant = 0; variant < 2 * 256; variant++) {
		uint8_t code[2 * ISA_MAX_LENGTH] = { 0 };
		struct instruction quick, known;

		memcpy(mempcpy(code, start, size), rest, sizeof(rest));
		code[size] = variant / 2;
		code[size + 1] = variant % 2 ? 0xe5 : 0x24;
		if (!x86_decode_common(code, ADDRESS, &quick))
			continue;
		assert_int_equal(x86_decode_any(ISA_X86_64, code, sizeof(code), ADDRESS, &known),
				 ISA_DECODED);
		assert_int_equal(quick.length, known.length);
		assert_int_equal(quick.kind, known.kind);
		assert_int_equal(quick.trait, known.trait);
		assert_int_equal(quick.target, known.target);
		taken++;
	}
	return taken;
}

TEST(the_short_cut_for_common_x86_instructions_agrees_with_zydis)
{
	size_t taken = 0;

	for (unsigned int prefixes = 0; prefixes < 4 * 17; prefixes++) {
		uint8_t start[4];
		size_t size = 0;

		if (prefixes & 1)
			start[size++] = 0x66;
		if (prefixes / 4 < 16)
			start[size++] = 0x40 + prefixes / 4;
		if (prefixes & 2)
			start[size++] = 0x0f;
		for (unsigned int opcode = 0; opcode < 256; opcode++) {
			start[size] = opcode;
			taken += assert_short_cut_agrees(start, size + 1);
		}
	}
	assert_true(taken > 3000000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(x86_branches_are_classified),
		cmocka_unit_test(the_short_cut_for_common_x86_instructions_agrees_with_zydis),
		cmocka_unit_test(a64_branches_are_classified),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
