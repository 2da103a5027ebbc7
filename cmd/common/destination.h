/*
 * Where a command's result goes: the standard output, or what -o names. A regular file is written
 * beside its name and renamed when it is whole, so a failure leaves an earlier one as it was.
 */
#pragma once

#include "util/base/output.h"

struct destination {
	const char *path; /* "-" for the standard output */
	char *staging;	  /* or NULL */
	struct output output;
};

/* Refuses to send binary data to a terminal, or to replace @input, which may be NULL. */
MUST_CHECK struct error *destination_check(const char *path, bool is_binary, const char *input);

MUST_CHECK struct error *destination_open(struct destination *destination, const char *path);
/* Keeps the file unless writing it ended in @error, which may be NULL. Returns the first error. */
MUST_CHECK struct error *destination_close(struct destination *destination, struct error *error);
