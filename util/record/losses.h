/* A tally of what a recording lost. The file has each loss; this is for telling the user. */
#pragma once

#include <linux/perf_event.h>

#include "util/base/error.h"
#include "util/perfdata/note.h"

/* A zeroed one is empty. */
struct losses {
	uint64_t records;    /* that found their data ring full */
	uint64_t samples;    /* that the hardware dropped */
	uint64_t trace_gaps; /* AUX records that were truncated or partial */
	uint64_t empty_gaps; /* those of them that came without any trace */
	bool has_raw_gaps; /* in unformatted CoreSight trace, which TRBE writes straight to the ring
			    */
	uint64_t collisions; /* AUX records of a trace unit that paused */
	uint64_t others;
	char *first_reason; /* of the others */
};

void losses_deinit(struct losses *losses);

void losses_count_record(struct losses *losses, const struct perf_event_header *record);
void losses_count_note(struct losses *losses, const struct note_loss *loss);
/* Says nothing if nothing was lost. With @has_sink, the trace is CoreSight's. */
void losses_report(const struct losses *losses, bool has_sink, const struct notifier *notifier);
