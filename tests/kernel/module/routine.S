/* The routine that kernel trace runs through. Loading patches its return, as kcore shows. */
#include <linux/linkage.h>

#include "spell.h"

SYM_FUNC_START(spell_in_kernel)
	spell_x86
	RET
SYM_FUNC_END(spell_in_kernel)
