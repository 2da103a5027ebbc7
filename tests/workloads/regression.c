/*
 * Calls step() as often as its argument says; each call is STEP_NOPS + 1 instructions. With a
 * second argument it also jumps into the middle of straight(), which cuts that block in two.
 */
#include <stdlib.h>

#ifndef STEP_NOPS
#define STEP_NOPS 9
#endif

#define TEXT(value) #value
#define NOPS(count) ".rept " TEXT(count) "\nnop\n.endr\n"
#define FUNCTION(name, body) \
	".type " name ", %function\n" name ":\n" body "ret\n.size " name ", . - " name "\n"

__asm__(".text\n" FUNCTION("step", NOPS(STEP_NOPS))
		FUNCTION("straight",
			 NOPS(4) ".Lmiddle:\n" NOPS(2)) ".data\nmiddle: .quad .Lmiddle\n"
							".text\n");

void step(void), straight(void);
extern void (*const middle)(void);

int main(int argc, char **argv)
{
	for (long left = strtol(argv[1], NULL, 0); left > 0; left--)
		step();
	straight();
	if (argc > 2)
		middle();
	return 0;
}
