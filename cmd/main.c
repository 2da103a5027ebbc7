#include <stdio.h>
#include <string.h>

#include "cmd/common/command.h"

static const struct command *const commands[] = {
	&annotate_command, &archive_command, &diff_command,    &doctor_command,
	&dump_command,	   &export_command,  &latency_command, &merge_command,
	&record_command,   &report_command,  &script_command,  &top_command,
};

static void print_help(FILE *stream)
{
	fputs("usage: itrace COMMAND [OPTIONS]\n\n"
	      "Records every instruction that a program runs, and says exactly where they went.\n\n"
	      "Commands:\n",
	      stream);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(stream, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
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
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argv[0], commands[i]->name))
			return commands[i]->run(argc, argv);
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
