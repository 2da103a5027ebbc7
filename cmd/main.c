#include <stdio.h>
#include <string.h>

#include "cmd/common/command.h"

/* The Makefile defines COMMANDS from the files in this folder. */
#define DECLARE(name) extern const struct command name##_command;
#define LIST(name) &name##_command,

COMMANDS(DECLARE)
static const struct command *const commands[] = { COMMANDS(LIST) NULL };

static void print_help(FILE *stream)
{
	fputs("usage: itrace COMMAND [OPTIONS]\n\n"
	      "Records every instruction that a program runs, and says exactly where they went.\n\n"
	      "Commands:\n",
	      stream);
	for (const struct command *const *command = commands; *command; command++)
		fprintf(stream, "  %-9s %s\n", (*command)->name, (*command)->summary);
	fputs("\nExamples:\n"
	      "  itrace record -- gzip -k big.txt   trace a command into perf.data\n"
	      "  itrace report                      show its hottest blocks\n"
	      "  itrace record --help               the options of one command\n",
	      stream);
}

static void print_version(void)
{
	printf("itrace %s\n"
	       "  %ccapstone (A64 disassembly)\n"
	       "  %clibiberty (C++ and Rust names)\n"
	       "  %copencsd (AArch32, ETMv3 and PTM trace)\n",
	       ITRACE_VERSION, HAVE_CAPSTONE ? '+' : '-', HAVE_LIBIBERTY ? '+' : '-',
	       HAVE_OPENCSD ? '+' : '-');
}

static int run_command(int argc, char **argv)
{
	for (const struct command *const *command = commands; *command; command++) {
		if (!strcmp(argv[0], (*command)->name))
			return (*command)->run(argc, argv);
	}
	return command_finish(error_usage("'%s' is not a command; see 'itrace --help'", argv[0]));
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return STATUS_USAGE;
	}
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "version")) {
		print_version();
		return STATUS_DONE;
	}
	if (!strcmp(argv[1], "help") && argc > 2)
		return run_command(2, (char *[]){ argv[2], "--help", NULL });
	if (!strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		print_help(stdout);
		return STATUS_DONE;
	}
	return run_command(argc - 1, argv + 1);
}
