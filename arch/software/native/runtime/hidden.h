/*
 * Comes before every source of the runtime. Nothing is linked to it later, so no address needs to
 * go through a table that would have to be relocated.
 */
#ifndef __ASSEMBLER__
#pragma GCC visibility push(hidden)
#endif
