/*
 * The recorder: one main loop for every source, format and mode.
 *
 * Each round waits, looks at signals and at one control command, empties the rings, takes the
 * snapshot that is due and flushes the file. Signals must have been blocked by signals_block().
 */
#pragma once

#include "util/record/itrace_record.h"
#include "util/record/settings.h"
#include "util/record/source.h"

struct recorder;

/* What came of a recording. Its strings last as long as the recorder. */
struct recorder_result {
	const char *name; /* of the last file */
	bool is_stream;
	uint64_t size; /* of the last file */
	uint64_t trace_size;
	uint64_t samples;
	uint64_t snapshots;
	bool holds_the_end; /* the trace reaches to where the command ended */
	bool caught_crash;  /* in a snapshot */
};

/* Opens the output and the control channel. @plan has only its options and its workload so far. */
MUST_CHECK struct error *recorder_create(struct record_plan *plan,
					 const struct recorder_settings *settings,
					 struct recorder **recorder);
void recorder_destroy(struct recorder *recorder);

/* Does all that can be done before the command runs, and before an earlier recording is moved. */
MUST_CHECK struct error *recorder_prepare(struct recorder *recorder, struct event_source *source,
					  struct itrace_record *format);
/* Records until the target ends or a stop is asked for. Finishes the file even after an error. */
MUST_CHECK struct error *recorder_run(struct recorder *recorder, struct recorder_result *result);

/*
 * Waits for a command that outlived its recording. One whose recording was stopped gets SIGTERM;
 * after an error it runs on. Returns 0, or the signal that made the recorder stop waiting.
 */
int recorder_wait_for_workload(struct recorder *recorder);
