/* The routine that kernel trace runs through. Loading patches its return, as kcore shows. */
#include <linux/linkage.h>
#include <linux/objtool.h>

#include "spell.h"

/* Without the ENDBR that newer kernels begin a function with, so that it counts as the others do. */
SYM_START(spell_in_kernel, SYM_L_GLOBAL, SYM_A_ALIGN)
	ANNOTATE_NOENDBR
	spell_x86
	RET
SYM_FUNC_END(spell_in_kernel)
