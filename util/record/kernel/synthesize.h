/*
 * Records for what was there before the recording began.
 *
 * The kernel reports only changes, so the threads and mappings that exist already are read from
 * /proc and written as if it had just reported them, at time 0.
 */
#pragma once

#include "util/record/kernel/target.h"
#include "util/record/side_band.h"

/* The names of its threads, and their code. */
void synthesize_target(const struct side_band *side_band, const struct target *target);
/* The kernel's code, its modules, and the code that it has generated. */
MUST_CHECK struct error *synthesize_kernel(const struct side_band *side_band, const char *root);
