/* The options that name an input and select from it, which all decoding commands share. */
#pragma once

#include "cmd/common/command.h"
#include "util/session/count.h"

/* Long options of a command's own get values from here on. */
#define FIRST_OWN_OPTION 512

struct input {
	struct session_options options;
	struct count_options count;
	bool has_path; /* from the command line */
	bool strict;
	bool has_gaps;		 /* set by the command, once it knows */
	bool quiet;		 /* no progress bar */
	struct session *session; /* after input_open() */
};

void input_init(struct input *input);
/* Closes the session too. */
void input_deinit(struct input *input);

/* -i, --raw-pt, --image, where to look for code, the selections, -j and --strict. */
struct option_set input_option_set(struct input *input);
extern const char input_help[];

/* As command_expect_no_operands(), for a command that has -i. */
MUST_CHECK struct error *input_expect_no_operands(int argc, char **argv);
/* Runs the @body of a command with a new input. Returns the exit status, which heeds --strict. */
int input_run(struct error *(*body)(struct input *input, int argc, char **argv), int argc,
	      char **argv);

MUST_CHECK struct error *input_open(struct input *input);
/* Opens the input if that is still to do, and counts it, with a progress bar if it takes long. */
MUST_CHECK struct error *input_count(struct input *input, struct count_result *result);
