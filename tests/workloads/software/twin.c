/* Calls a function of NOPS instructions and a return 1,000 times. Its size does not depend on NOPS.
 */
#ifndef NOPS
#define NOPS 9
#endif
#define TEXT(x) #x
#define EXPANDED(x) TEXT(x)

__asm__(".balign 256; .type straight, @function; straight: .rept " EXPANDED(
	NOPS) "; nop; .endr; ret; .balign 256; .size straight, . - straight");
void straight(void);

int main(void)
{
	for (int i = 0; i < 1000; i++)
		straight();
	return 0;
}
