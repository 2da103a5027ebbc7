/* AArch64: writes what a sample would hold, x0 to x30, sp, pc and then the stack. */
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#define SP 31
#define REGISTERS 33

static ucontext_t context;
static char *top;

static KEPT int inner(void)
{
	/* They follow the fault address. */
	char *const *registers = (char *const *)&context.uc_mcontext + 1;

	getcontext(&context);
	return write(STDOUT_FILENO, registers, REGISTERS * sizeof(*registers)) < 0 ||
	       write(STDOUT_FILENO, registers[SP], top - registers[SP]) < 0;
}

static KEPT int outer(int size)
{
	volatile char *room = __builtin_alloca(size);

	room[0] = 0;
	return inner() + room[0];
}

int main(int argc, char **argv)
{
	top = (char *)argv + sizeof(*argv);
	return 2 * outer(argc);
}
