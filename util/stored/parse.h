/* Reads the records of a profile file. */
#pragma once

#include "util/stored/stored.h"

/* Into an empty @profile. The error does not name the file. */
MUST_CHECK struct error *stored_profile_parse(struct stored_profile *profile, const void *body,
					      size_t size);
