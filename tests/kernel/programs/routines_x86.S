/* Two copies of the routine, so that an address filter has something to leave out. */
#include "tests/kernel/module/spell.h"

.macro routine name
	.globl	\name
	.type	\name, @function
\name:	spell_x86
	ret
	.size	\name, . - \name
.endm

	.text
	routine	spell_even
	routine	spell_odd

	.section .note.GNU-stack, "", @progbits
