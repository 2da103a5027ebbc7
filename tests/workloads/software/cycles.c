/* Cycles of direct branches, for which Intel PT has no packet. Each scene prints its turns. */
#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>
#include <unistd.h>

#include "counted.h"

#define ENOUGH_TURNS 1000
#define ENOUGH_ALARMS 20
#define FUNCTION(name, code) \
	void name(void);     \
	__asm__(".type " #name ", @function; " #name ": " code "; .size " #name ", . - " #name)

__attribute__((used)) static volatile long turns;
__attribute__((used)) static volatile long first_sp;

FUNCTION(spin, "incq turns(%rip); jmp spin");
FUNCTION(relax, "incq turns(%rip); pause; jmp relax");
FUNCTION(hop, "incq turns(%rip); jmp 2f; 1: jmp hop; 2: nop; jmp 1b");
FUNCTION(ping, "incq turns(%rip); call pong");
FUNCTION(pong, "call ping");
FUNCTION(copy, "incq turns(%rip); lea -64(%rsp), %rdi; mov $3, %ecx; rep stosb; jmp copy");
__asm__(".balign 4096; .skip 4090");
FUNCTION(straddle, "incq turns(%rip); jmp straddle");
FUNCTION(hang, "jmp hang");
FUNCTION(start_sinking, "mov %rsp, first_sp(%rip); jmp sink");
FUNCTION(sink, "call sink");

static void tell(long count)
{
	char line[32];

	CHECK(write(STDOUT_FILENO, line, snprintf(line, sizeof(line), "%ld\n", count)) > 0);
	_exit(0);
}

/* QEMU 7.2 enters a handler with a misaligned stack. */
__attribute__((force_align_arg_pointer)) static void on_signal(int number, UNUSED siginfo_t *info,
							       void *context)
{
	static int alarms;
	const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	if (number == SIGSEGV && first_sp)
		tell((first_sp - registers[REG_RSP]) / (long)sizeof(long));
	if (number == SIGSEGV || turns >= ENOUGH_TURNS)
		tell(turns);
	if (registers[REG_RIP] == (greg_t)hang && ++alarms == ENOUGH_ALARMS)
		tell(alarms);
}

int main(UNUSED int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
		bool overflows;
	} cycles[] = { { "spin", spin, false }, { "relax", relax, false },
		       { "hop", hop, false },	{ "ping", ping, true },
		       { "copy", copy, false }, { "straddle", straddle, false },
		       { "hang", hang, false }, { "sink", start_sinking, true } };
	static char stack[1 << 16];
	struct sigaction action = { .sa_sigaction = on_signal,
				    .sa_flags = SA_SIGINFO | SA_ONSTACK };

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGALRM, &action, NULL);
	for (size_t i = 0; i < sizeof(cycles) / sizeof(cycles[0]); i++) {
		if (strcmp(argv[1], cycles[i].name) != 0)
			continue;
		if (!cycles[i].overflows)
			ualarm(1000, 1000);
		cycles[i].run();
	}
	return 1;
}
