/*
 * A session is one opened input: its threads and their code over time, its queues of trace, and
 * what is known about the recording. Nothing is decoded until it is counted (count.h) or read in
 * order (cursor.h, stream.h).
 *
 * It is filled by feeding it the input's records. session_load() feeds all of them. A pipe can
 * also be fed step by step, and what has reached the queues decoded in between.
 */
#pragma once

#include "util/base/units.h"
#include "util/flow/counts.h"
#include "util/perfdata/reader.h"
#include "util/session/selection.h"
#include "util/space/machine.h"
#include "util/trace/chunks.h"
#include "util/trace/queue.h"
#include "util/trace/recording.h"
#include "util/trace/switch_history.h"

struct raw_image {
	char *path;
	uint64_t address;
};

struct session_options {
	const char *path; /* a perf.data file or directory, "-", or an Arm snapshot directory */
	bool raw_pt;	  /* ->path is nothing but PT */
	ARRAY(struct raw_image) images;
	struct image_search search;
	struct selection selection;
	const struct notifier *notifier;
};

struct session {
	const struct session_options *options; /* the caller's; they outlive the session */
	struct perfdata_reader *reader;	       /* NULL if the input is not perf.data */
	struct machine *machine;
	struct switch_history switches;
	struct recording recording;
	struct trace_source *source; /* NULL if there is no instruction trace */
	struct trace_host host;	     /* has its queues */
	bool loaded;		     /* the input has ended */

	/* The rest is the session's own. */
	struct bundle *bundle; /* the unpacked archive, if the input is one */
	struct sideband *sideband;
	struct chunk_store chunks;
	ARRAY(struct placed_file) placed; /* for each of the options' images */
};

/* The format of an AUXTRACE_INFO record's type, or NULL. */
const struct trace_format *trace_format_of_type(uint32_t auxtrace_type);
const struct trace_format *trace_format_named(const char *name);
/* The format of an input that is bare trace; NULL for a recording. */
const struct trace_format *trace_format_of_input(const struct session_options *options);

/* Reads no more than a header. */
MUST_CHECK struct error *session_open(const struct session_options *options,
				      struct session **opened);
void session_close(struct session *session);

/*
 * Takes in the next record in time order, and shows it in *@record until the next call. At the end
 * that is NULL. From a pipe, trace reaches the queues as soon as its side-band has been taken in;
 * from a file, at the end.
 */
MUST_CHECK struct error *session_feed(struct session *session,
				      const struct perfdata_record **record);
/* If @counts has gaps where nothing is mapped, tells what --image did or could do. */
void session_explain_missing_code(const struct session *session, const struct counts *counts);
/* Feeds it the rest of the input. */
MUST_CHECK struct error *session_load(struct session *session);
