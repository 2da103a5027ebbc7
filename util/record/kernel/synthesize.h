/*
 * Records for what was there before the recording began.
 *
 * The kernel reports only changes, so the threads and mappings that exist already are read from
 * /proc and written as if it had just reported them, at time 0.
 */
#pragma once

#include "util/record/side_band.h"

/* Its threads' names and, with @mappings, its code. A process that has gone gives nothing. */
void synthesize_process(const struct side_band *side_band, pid_t pid, bool mappings);
void synthesize_all_processes(const struct side_band *side_band);
/* The kernel's code, its modules, and the code that it has generated. */
MUST_CHECK struct error *synthesize_kernel(const struct side_band *side_band, const char *root);
void synthesize_lost(const struct side_band *side_band, int cpu, uint64_t time, uint64_t count);

/* Reads a line of /proc/PID/maps. False unless it maps code. */
bool code_mapping_parse(const char *line, struct code_mapping *mapping);
