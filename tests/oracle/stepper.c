/*
 * stepper FILE COMMAND...
 *
 * Single-steps a command on the real CPU, and writes the address of each step to FILE. A string
 * instruction with a rep prefix takes a step for each repetition. FILE.maps gets the
 * command's mappings as they are at its end.
 */
#include <err.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

/* Tells the caller that this machine cannot do it. */
#define EXIT_UNSUPPORTED 77

static unsigned long long instruction_pointer(pid_t child)
{
	struct user_regs_struct registers;

	if (ptrace(PTRACE_GETREGS, child, NULL, &registers))
		err(1, "cannot read the registers");
#ifdef __x86_64__
	return registers.rip;
#else
	errx(EXIT_UNSUPPORTED, "this is not an x86-64 machine");
#endif
}

static _Noreturn void run_traced(char **command)
{
	if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
		err(EXIT_UNSUPPORTED, "ptrace");
	execv(command[0], command);
	err(1, "%s", command[0]);
}

static void save_mappings(pid_t child, const char *steps_path)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/%d/maps", child);

	FILE *from = fopen(path, "r");

	snprintf(path, sizeof(path), "%s.maps", steps_path);

	FILE *to = fopen(path, "w");

	for (int byte; from && to && (byte = getc(from)) != EOF;)
		putc(byte, to);
	if (!from || !to || fclose(from) || fclose(to))
		err(1, "%s", path);
}

/* Returns the command's exit status. */
static int step_to_end(pid_t child, FILE *steps, const char *path)
{
	for (bool is_first = true;; is_first = false) {
		int status;

		if (waitpid(child, &status, 0) < 0)
			err(1, "waitpid");
		if (WIFEXITED(status))
			return WEXITSTATUS(status);
		if (!WIFSTOPPED(status) || WSTOPSIG(status) != SIGTRAP)
			errx(1, "the command got a signal");
		if (is_first && ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_TRACEEXIT))
			err(1, "ptrace");
		if (status >> 16 == PTRACE_EVENT_EXIT)
			save_mappings(child, path);
		else
			fprintf(steps, "%llx\n", instruction_pointer(child));
		if (ptrace(PTRACE_SINGLESTEP, child, NULL, NULL))
			err(1, "cannot step");
	}
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: stepper FILE COMMAND...");

	/* Waking another CPU for each step takes several times as long. */
	cpu_set_t here;

	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	sched_setaffinity(0, sizeof(here), &here);

	pid_t child = fork();

	if (child < 0)
		err(1, "fork");
	if (!child)
		run_traced(argv + 2);

	FILE *steps = fopen(argv[1], "w");

	if (!steps)
		err(1, "%s", argv[1]);

	int status = step_to_end(child, steps, argv[1]);

	if (fclose(steps))
		err(1, "%s", argv[1]);
	return status;
}
