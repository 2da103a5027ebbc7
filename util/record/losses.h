/*
 * What a recording lacks, for telling the user at its end: lost records and trace, and the
 * processes that outlive the command. The file has each loss too.
 */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "util/base/error.h"
#include "util/base/hashmap.h"
#include "util/perfdata/note.h"

/* A zeroed one is empty. */
struct losses {
	uint64_t records;    /* that found their data ring full */
	uint64_t samples;    /* that the hardware dropped */
	uint64_t trace_gaps; /* AUX records that were truncated for lack of room */
	bool has_raw_gaps;   /* some of them are TRBE's, which writes straight to the ring */
	uint64_t refusals;   /* starts that the driver refused */
	uint64_t partial_runs;
	uint64_t collisions; /* AUX records of a trace unit that paused */
	uint64_t others;
	char *first_reason; /* of the others */
};

void losses_deinit(struct losses *losses);

/* @is_refusal is that of struct ring_consumer. */
void losses_count_record(struct losses *losses, const struct perf_event_header *record,
			 bool is_refusal);
void losses_count_note(struct losses *losses, const struct note_loss *loss);
/* Says nothing if nothing was lost. With @has_sink, the trace is CoreSight's. */
void losses_report(const struct losses *losses, bool has_sink, const struct notifier *notifier);

/*
 * The processes that the command has started, followed by their FORK, COMM and EXIT records.
 *
 * A recording ends with its command. This tells which of them are left to run on without trace.
 */

struct descendant {
	pid_t pid;
	int threads; /* rings are read in turn, so an EXIT may be counted before its FORK */
	char name[16];
};

struct descendants {
	struct hashmap processes;
};

void descendants_init(struct descendants *descendants);
void descendants_deinit(struct descendants *descendants);

void descendants_take(struct descendants *descendants, const struct perf_event_header *record);
/* Forgets those that have ended without a record. Returns whether any are left. */
bool descendants_poll(struct descendants *descendants);
