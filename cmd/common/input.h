/* The options that name an input and select from it, which all decoding commands share. */
#pragma once

#include "cmd/common/command.h"
#include "util/base/buffer.h"
#include "util/profile/profile.h"

/* Long options of a command's own get values from here on. */
#define FIRST_OWN_OPTION 512

struct given_option {
	int option;
	const char *argument;
};

struct input {
	struct session_options options;
	struct count_options count;
	const char *event; /* from -e, or NULL */
	int weight;	   /* enum weight_kind */
	bool has_path;	   /* from the command line */
	bool strict;
	bool has_gaps; /* for --strict; set once the profile is loaded, or by the command */
	bool quiet;    /* no progress bar */
	struct session *session; /* once a recording is open */
	struct profile profile;
	ARRAY(struct given_option) given; /* those of input_option_set() */
};

/* It does not move after this. */
void input_init(struct input *input);
/* Closes the session too. */
void input_deinit(struct input *input);

/* -i, --raw-pt, --image, where to look for code, the selections, -j and --strict. */
struct option_set input_option_set(struct input *input);
extern const char input_help[];
/* -e and --weight, for the commands that take samples too. */
struct option_set event_option_set(struct input *input);
extern const char event_help[];
/* --shard I/N, for those that can count a part of a trace. */
struct option_set shard_option_set(struct input *input);
extern const char shard_help[];

/*
 * Appends the options that make another command read and select the same, each after a space and
 * quoted for a shell. @tid, unless it is -1, takes the place of their processes and threads.
 */
void input_append_options(struct input *input, int32_t tid, struct buffer *command);

/* As command_expect_no_operands(), for a command that has -i. */
MUST_CHECK struct error *input_expect_no_operands(int argc, char **argv);
/* Runs the @body of a command with a new input. Returns the exit status, which heeds --strict. */
int input_run(struct error *(*body)(struct input *input, int argc, char **argv), int argc,
	      char **argv);

/* Opens it as a recording, which a stored profile is not. */
MUST_CHECK struct error *input_open(struct input *input);

/* These work on ->profile, with a progress bar if it takes long. */

/* See profile_load(). */
MUST_CHECK struct error *input_fill(struct input *input);
/* The same, and resolves it. */
MUST_CHECK struct error *input_load(struct input *input);
/* Fills it from the trace of a recording, even if that has none. */
MUST_CHECK struct error *input_count_trace(struct input *input);
/*
 * Gives a loaded profile another weight, for which a trace may be counted again. Its calls have to
 * be found again. After a failure it has the weight that it had; see also profile_can_weigh().
 */
MUST_CHECK struct error *input_reweigh(struct input *input, enum weight_kind kind);
/* See profile_find_calls(). @what needs them, as "--to folded". */
MUST_CHECK struct error *input_find_calls(struct input *input, unsigned int forms,
					  const char *what);
