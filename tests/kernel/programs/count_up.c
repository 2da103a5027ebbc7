/* Spells the numbers below its argument (see ../module/spell.h), for real hardware to trace. */
#include <stdlib.h>

unsigned int spell_even(unsigned int number);
unsigned int spell_odd(unsigned int number);

int main(int argc, char **argv)
{
	unsigned int count = argc > 1 ? strtoul(argv[1], NULL, 0) : 0;

	for (unsigned int number = 0; number < count; number++)
		(number % 2 ? spell_odd : spell_even)(number);
	return 0;
}
