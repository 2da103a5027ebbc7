/* What was recorded and how complete it is: the part of a report that is the same in every view. */
#pragma once

#include "util/analysis/profile.h"
#include "util/analysis/samples.h"

struct summary {
	const char *source; /* the trace format, or the sampled event */
	bool has_flow;	    /* it comes from an instruction trace */
	const struct recording *recording;
	const struct counts *counts;
	struct image_set *images;
	uint64_t instructions;
	uint64_t missing_shards;	   /* parts of the trace that were not counted */
	struct coverage coverage;	   /* zero unless its owner has a profile */
	const struct samples *samples;	   /* NULL for a trace; else ->counts is empty */
	const struct selection *selection; /* what was counted; may be NULL for all */
	const char *filter; /* the options that leave rows out, if its owner has any */
};

/* @session must be loaded. It and @counts must outlive the summary. */
struct summary summary_of(const struct session *session, const struct counts *counts);
struct summary summary_of_samples(const struct session *session, const struct counts *empty,
				  const struct samples *samples);

enum recording_mode summary_mode(const struct summary *summary);
/* See note_unit_name(). NULL for samples, and for a merge of different units. */
const char *summary_unit_name(const struct summary *summary);
/* What the weights of a view add up to: instructions, or the samples that are ranked. */
uint64_t summary_weight(const struct summary *summary);
/* Whether some trace could not be decoded, or is missing. */
bool summary_has_gaps(const struct summary *summary);
bool summary_is_exact(const struct summary *summary);

/* These return a copy of that part of the counts, for the caller to free. */

/* Most gaps first. */
struct missing_code *summary_missing_images(const struct summary *summary, size_t *count);
/* By snapshot, then by tid. */
struct thread_count *summary_threads(const struct summary *summary, size_t *count);
