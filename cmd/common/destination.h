/*
 * Where a command's result goes: the standard output, or what -o names. A descriptor, a FIFO or a
 * device is written as it is. Anything else is replaced by a staged file once that is whole, so
 * nothing is ever written through a symbolic link.
 */
#pragma once

#include "util/base/file.h"
#include "util/base/output.h"
#include "util/output/style.h"

#define STANDARD_OUTPUT "-"

enum destination_flag {
	DESTINATION_PRIVATE = 1 << 0, /* only its owner may read the file */
	DESTINATION_DURABLE = 1 << 1, /* the file is on the disk before it gets its name */
};

struct destination {
	const char *path;
	unsigned int flags;
	struct staged_file file; /* its ->fd is -1 if the output goes to a stream */
	int stream;		 /* a FIFO or a device that was opened, or -1 */
	struct output output;
};

/* For a command without -o. output_close() ends it. */
void standard_output_open(struct output *output);
/* Whether it is a pipe to a program that has @word in its command line. */
bool standard_output_feeds(const char *word);

/* Refuses to send binary data to a terminal, or to replace @input, which may be NULL. */
MUST_CHECK struct error *destination_check(const char *path, bool is_binary, const char *input);

MUST_CHECK struct error *destination_open(struct destination *destination, const char *path,
					  unsigned int flags);
/* Keeps the file unless writing it ended in @error, which may be NULL. Returns the first error. */
MUST_CHECK struct error *destination_close(struct destination *destination, struct error *error);

/* How text should look on the descriptor that it goes to. */

/* Anything but a terminal gets plain ASCII, with nothing cut. */
struct text_style terminal_style(int fd);
/* Whether @fd is a terminal that knows escape sequences. */
bool terminal_is_capable(int fd);
