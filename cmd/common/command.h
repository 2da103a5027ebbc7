/* What a command is, and how it reads its options and ends. */
#pragma once

#include <getopt.h>

#include "util/base/error.h"

enum exit_status {
	STATUS_DONE = 0,
	STATUS_FAILED = 1,
	STATUS_USAGE = 2,
	STATUS_GAPS = 3, /* under --strict */
	STATUS_SIGNAL_BASE = 128,
};

struct command {
	const char *name;
	const char *summary; /* one line, for 'itrace --help' */
	/* The parts of 'itrace NAME --help': usage, options and examples. NULL follows the last. */
	const char *const *help;
	/* argv[0] is the command's name. Returns the exit status. */
	int (*run)(int argc, char **argv);
};

/* Each is in the file of its name. */
extern const struct command annotate_command;
extern const struct command archive_command;
extern const struct command diff_command;
extern const struct command doctor_command;
extern const struct command dump_command;
extern const struct command export_command;
extern const struct command latency_command;
extern const struct command merge_command;
extern const struct command record_command;
extern const struct command report_command;
extern const struct command script_command;
extern const struct command top_command;

struct option_set {
	const char *letters; /* as for getopt(); a leading + stops at the first operand */
	const struct option *names;
	/* Takes one option. @argument is NULL if it has none. */
	struct error *(*take)(void *context, int option, const char *argument);
	void *context;
};

/*
 * Hands each option to the set that has it, and leaves optind at the first operand. Answers -h
 * and --help itself, and exits then. Long options need distinct values across the sets.
 */
MUST_CHECK struct error *command_parse(const struct command *command, int argc, char **argv,
				       const struct option_set *sets, size_t set_count);
/* A usage error if an operand is left at optind. */
MUST_CHECK struct error *command_expect_no_operands(int argc, char **argv);
/* Finds @text, in any letter case, in @choices. The error lists them. */
MUST_CHECK struct error *command_choose(const char *what, const char *text,
					const char *const *choices, size_t count, int *choice);

/* Prints and frees @error, if there is one, and returns the exit status for it. */
int command_finish(struct error *error);

/* Prints "itrace: MESSAGE" on stderr. */
extern const struct notifier stderr_notifier;
