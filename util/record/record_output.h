/*
 * The recording as it is written: one file or, with --switch-output, one after another.
 *
 * Every record passes through here, which is where images are caught and losses counted.
 */
#pragma once

#include "util/record/history.h"
#include "util/record/images.h"
#include "util/record/losses.h"
#include "util/record/output_file.h"
#include "util/record/ring_reader.h"
#include "util/record/settings.h"

struct record_output {
	struct ring_consumer consumer; /* the way in */
	const struct record_plan *plan;
	const struct recorder_settings *settings;
	struct event_source *source;
	struct itrace_record *format; /* or NULL */

	struct output_file file;
	struct perfdata_writer *writer;
	bool is_finished;
	struct buffer command; /* what is recorded, quoted as for a shell */
	struct images images;
	struct history history;
	struct switches switches;
	struct losses losses;
	struct descendants descendants;
	uint64_t earlier_size;	/* of the files before this one */
	uint64_t preamble_size; /* of this file */
	uint64_t trace_size;	/* of all the files */
	uint64_t samples;
};

void record_output_init(struct record_output *output, const struct record_plan *plan,
			const struct recorder_settings *settings);
void record_output_deinit(struct record_output *output);

/* Makes sure that the output can be written. @cancel_fd is that of perfdata_destination. */
MUST_CHECK struct error *record_output_open(struct record_output *output, int cancel_fd);
/* Writes all that comes before the rings' content, into a file that is not yet published. */
MUST_CHECK struct error *record_output_begin(struct record_output *output,
					     struct event_source *source,
					     struct itrace_record *format);
/* Ends a round. With @durable, what was written is on the disk when it returns. */
MUST_CHECK struct error *record_output_flush(struct record_output *output, bool durable);
/* Goes on in a new file. With @prune, all trace from before the last switch has been saved. */
MUST_CHECK struct error *record_output_switch(struct record_output *output, bool prune);
MUST_CHECK struct error *record_output_finish(struct record_output *output);

/* The command has ended. Names the processes that it has left behind, as losses of a full trace. */
void record_output_name_survivors(struct record_output *output);

/* The name of the file that was finished last. */
const char *record_output_finished_name(const struct record_output *output);
uint64_t record_output_file_size(const struct record_output *output);
/* What this file has gained since it was begun. */
uint64_t record_output_file_growth(const struct record_output *output);
uint64_t record_output_total_size(const struct record_output *output);

/* Tells the user what the recording lacks. */
void record_output_report(const struct record_output *output);
