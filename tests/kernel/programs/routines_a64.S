/* The routines instruction for instruction in A64. The speller maps them for decoders to read. */
#include "tests/kernel/module/spell.h"

.macro routine name
	.globl	\name
	.type	\name, %function
\name:	mov	w2, #SPELL_BITS
	mov	w1, #0
1:	ror	w0, w0, #1
	tbz	w0, #31, 2f
	add	w1, w1, #1
2:	subs	w2, w2, #1
	b.ne	1b
	ret
	.size	\name, . - \name
.endm

	.text
	routine	spell_even
	routine	spell_odd

	.section .note.GNU-stack, "", %progbits
