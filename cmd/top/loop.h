/*
 * The main loop of 'itrace top'. It waits in one place, for signals, keys, the command's output,
 * the collector's news and room on the screen, so none of them can hold up another.
 */
#pragma once

#include "cmd/top/options.h"

/* *@status is the recorder's exit status, or 0 if the user quit. */
MUST_CHECK struct error *top_loop_run(const struct top_options *options, int *status);
