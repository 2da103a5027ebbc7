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
#include "util/record/switches.h"

struct journal {
	struct ring_consumer consumer; /* the way in */
	const struct record_plan *plan;
	const struct recorder_settings *settings;
	struct event_source *source;
	struct itrace_record *format; /* or NULL */

	struct output_file file;
	struct perfdata_writer *writer;
	bool is_finished;
	struct images images;
	struct history history;
	struct switches switches;
	struct losses losses;
	uint64_t earlier_size;	/* of the files before this one */
	uint64_t preamble_size; /* of this file */
	uint64_t trace_size;	/* of all the files */
	uint64_t samples;
};

void journal_init(struct journal *journal, const struct record_plan *plan,
		  const struct recorder_settings *settings);
void journal_deinit(struct journal *journal);

/* Makes sure that the output can be written. @cancel_fd is that of perfdata_destination. */
MUST_CHECK struct error *journal_open(struct journal *journal, int cancel_fd);
/* Writes all that comes before the rings' content, into a file that is not yet published. */
MUST_CHECK struct error *journal_begin(struct journal *journal, struct event_source *source,
				       struct itrace_record *format);
/* Ends a round. With @durable, what was written is on the disk when it returns. */
MUST_CHECK struct error *journal_flush(struct journal *journal, bool durable);
/* Goes on in a new file. With @prune, all trace from before the last switch has been saved. */
MUST_CHECK struct error *journal_switch(struct journal *journal, bool prune);
MUST_CHECK struct error *journal_finish(struct journal *journal);

/* The name of the file that was finished last. */
const char *journal_finished_name(const struct journal *journal);
uint64_t journal_file_size(const struct journal *journal);
/* What this file has gained since it was begun. */
uint64_t journal_file_growth(const struct journal *journal);
uint64_t journal_total_size(const struct journal *journal);

/* Tells the user what the recording lacks. */
void journal_report(const struct journal *journal);
