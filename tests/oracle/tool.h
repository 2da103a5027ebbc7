/* A test tool has nobody to hand a failure to: it says what failed, and ends. */
#pragma once

#include <err.h>
#include <intel-pt.h>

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
