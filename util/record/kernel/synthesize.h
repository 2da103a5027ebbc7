/*
 * Records for what was there before the recording began.
 *
 * The kernel reports only changes, so the threads and mappings that exist already are read from
 * /proc and written as if it had just reported them, at time 0.
 */
#pragma once

#include "util/record/source.h"

struct synthesizer {
	struct source_sink *sink;
	const struct record_event *event; /* whose records they pass for */
};

/* Its threads' names and, with @mappings, its code. A process that has gone gives nothing. */
void synthesize_process(const struct synthesizer *synthesizer, pid_t pid, bool mappings);
void synthesize_all_processes(const struct synthesizer *synthesizer);
/* The kernel's code, its modules, and the code that it has generated. */
MUST_CHECK struct error *synthesize_kernel(const struct synthesizer *synthesizer, const char *root);
void synthesize_lost(const struct synthesizer *synthesizer, int cpu, uint64_t time, uint64_t count);

/* An executable mapping. */
struct code_mapping {
	uint64_t start, end;
	uint64_t file_offset;
	uint32_t major, minor;
	uint64_t inode;
	uint32_t protection, flags;
	const char *path; /* "//anon" without a file */
};

/* Reads a line of /proc/PID/maps. False unless it maps code. */
bool code_mapping_parse(const char *line, struct code_mapping *mapping);
