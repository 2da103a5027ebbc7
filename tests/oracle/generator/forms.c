#include "tests/oracle/generator/forms.h"

#define IN_16 (1u << ptem_16bit)
#define IN_32 (1u << ptem_32bit)
#define IN_64 (1u << ptem_64bit)
#define WIDE (IN_32 | IN_64)
#define LEGACY (IN_16 | IN_32)
#define ALL (IN_16 | WIDE)

/* Many have another length in another mode, so a decoder in the wrong one goes astray. */
static const struct form forms[] = {
	{ OP_PLAIN, ALL, "\x90", 0, 0 },	       /* nop */
	{ OP_PLAIN, ALL, "\x31\xc0", 0, 0 },	       /* xor */
	{ OP_PLAIN, ALL, "\xf3\xa4", 0, 0 },	       /* rep movsb */
	{ OP_PLAIN, ALL, "\xf2\xae", 0, 0 },	       /* repne scasb */
	{ OP_PLAIN, ALL, "\x0f\x44\xc1", 0, 0 },       /* cmove */
	{ OP_PLAIN, ALL, "\xff\xc0", 0, 0 },	       /* inc, with the opcode of jmp and call */
	{ OP_PLAIN, IN_16, "\xb8", 2, 0 },	       /* mov */
	{ OP_PLAIN, IN_16, "\x66\xb8", 4, 0 },	       /* mov */
	{ OP_PLAIN, IN_16, "\x8b\x06", 2, 0 },	       /* mov from memory */
	{ OP_PLAIN, LEGACY, "\x48", 0, 0 },	       /* dec */
	{ OP_PLAIN, WIDE, "\xb8", 4, 0 },	       /* mov */
	{ OP_PLAIN, WIDE, "\x66\xb8", 2, 0 },	       /* mov */
	{ OP_PLAIN, IN_64, "\x48\xb8", 8, 0 },	       /* movabs */
	{ OP_PLAIN, IN_64, "\x48\x8d\x05", 4, 0 },     /* lea, relative to rip */
	{ OP_PLAIN, IN_64, "\xf3\x0f\x1e\xfa", 0, 0 }, /* endbr64 */
	{ OP_PLAIN, IN_64, "\xc5\xfd\xef\xc1", 0, 0 }, /* vpxor */
	{ OP_PLAIN, IN_64, "\x62\xf1\x7d\x48\xef\xc1", 0, 0 }, /* vpxord */
	{ OP_PTWRITE, ALL, "\xf3\x0f\xae\xe0", 0, 0 },
	{ OP_PTWRITE, IN_64, "\xf3\x48\x0f\xae\xe0", 0, 0 },
	{ OP_WRITE_CR3, ALL, "\x0f\x22\xd8", 0, 0 },
	{ OP_TRANSACTION_BEGIN, IN_16, "\xc7\xf8", 0, 2 },
	{ OP_TRANSACTION_BEGIN, WIDE, "\xc7\xf8", 0, 4 },
	{ OP_TRANSACTION_END, ALL, "\x0f\x01\xd5", 0, 0 },
	{ OP_TRANSACTION_ABORT, ALL, "\xc6\xf8", 1, 0 },
	{ OP_CONDITIONAL, ALL, "\x74", 0, 1 },	   /* je */
	{ OP_CONDITIONAL, ALL, "\x3e\x7f", 0, 1 }, /* jg, with a hint */
	{ OP_CONDITIONAL, ALL, "\xe2", 0, 1 },	   /* loop */
	{ OP_CONDITIONAL, ALL, "\xe3", 0, 1 },	   /* jrcxz */
	{ OP_CONDITIONAL, IN_16, "\x0f\x85", 0, 2 },
	{ OP_CONDITIONAL, WIDE, "\x0f\x85", 0, 4 },
	{ OP_JUMP, IN_16, "\xe9", 0, 2 },
	{ OP_JUMP, WIDE, "\xe9", 0, 4 },
	{ OP_JUMP, IN_64, "\xf2\xe9", 0, 4 }, /* bnd jmp */
	{ OP_CALL, IN_16, "\xe8", 0, 2 },
	{ OP_CALL, WIDE, "\xe8", 0, 4 },
	{ OP_CALL, IN_64, "\x67\xe8", 0, 4 }, /* as the linker relaxes a call through the GOT */
	{ OP_CALL_NEXT, IN_16, "\xe8", 0, 2 },
	{ OP_CALL_NEXT, WIDE, "\xe8", 0, 4 },
	{ OP_INDIRECT_JUMP, ALL, "\xff\xe0", 0, 0 },
	{ OP_INDIRECT_JUMP, WIDE, "\xff\x25", 4, 0 },
	{ OP_INDIRECT_JUMP, IN_64, "\x3e\xff\xe2", 0, 0 }, /* notrack jmp */
	{ OP_INDIRECT_CALL, ALL, "\xff\xd0", 0, 0 },
	{ OP_INDIRECT_CALL, WIDE, "\xff\x15", 4, 0 },
	{ OP_RETURN, ALL, "\xc3", 0, 0 },
	{ OP_RETURN, ALL, "\xf3\xc3", 0, 0 },
	{ OP_RETURN, ALL, "\xc2", 2, 0 },
	{ OP_FAR, ALL, "\xff\x28", 0, 0 }, /* ljmp */
	{ OP_FAR, ALL, "\xff\x18", 0, 0 }, /* lcall */
	{ OP_FAR, ALL, "\xcb", 0, 0 },	   /* lret */
	{ OP_FAR, IN_16, "\xea", 4, 0 },   /* ljmp, direct */
	{ OP_FAR, IN_32, "\x9a", 6, 0 },   /* lcall, direct */
	{ OP_SYSTEM_CALL, ALL, "\xcd\x80", 0, 0 },
	{ OP_SYSTEM_CALL, ALL, "\xcc", 0, 0 },
	{ OP_SYSTEM_CALL, IN_32, "\x0f\x34", 0, 0 }, /* sysenter */
	{ OP_SYSTEM_CALL, IN_64, "\x0f\x05", 0, 0 },
	{ OP_INTERRUPT_RETURN, IN_64, "\x48\xcf", 0, 0 },  /* iretq */
	{ OP_SYSTEM_RETURN, IN_64, "\x48\x0f\x07", 0, 0 }, /* sysretq */
};

const struct form *form_choose(enum operation operation, enum pt_exec_mode mode, bool is_short,
			       struct random *random)
{
	for (;;) {
		const struct form *form = &random_item(random, forms);

		if (form->operation == operation && form->modes & 1u << mode &&
		    (form->displacement_size == 1) == is_short)
			return form;
	}
}
