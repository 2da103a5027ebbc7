/* A test tool has nobody to hand a failure to: it says what failed, and ends. */
#pragma once

#include <err.h>
#include <intel-pt.h>
#include <stdio.h>

#include "util/base/buffer.h"
#include "util/base/error.h"

static inline void must(struct error *error)
{
	if (error)
		errx(1, "%s", error->message);
}

/* Passes on what a function of libipt returned, unless that is an error. */
static inline int must_ipt(int status, const char *what)
{
	if (status < 0)
		errx(1, "%s: %s", what, pt_errstr(pt_errcode(status)));
	return status;
}

static inline void must_save(const char *path, const struct buffer *content)
{
	FILE *file = fopen(path, "w");

	if (!file || (content->size && fwrite(content->bytes, content->size, 1, file) != 1) ||
	    fclose(file))
		err(1, "%s", path);
}
