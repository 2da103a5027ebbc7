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

	.globl	call_spell_even
	.type	call_spell_even, @function
call_spell_even:
	call	spell_even
	ret
	.size	call_spell_even, . - call_spell_even

	.section .note.GNU-stack, "", @progbits
