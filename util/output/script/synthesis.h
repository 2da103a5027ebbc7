/* Makes lines from flow events: the samples that perf would make from the same trace. */
#pragma once

#include "util/output/script/filter.h"
#include "util/output/script/history.h"
#include "util/output/script/options.h"
#include "util/session/session.h"
#include "util/session/stream.h"

struct queue_state {
	uint64_t unsampled; /* instructions since the last sample */
	/* Where time sets the period: it is taken to pass by a tick with each instruction. */
	uint64_t time, instructions_since, next_sample_time;

	struct flow_event last_event; /* of the last batch */
	struct mapped_address
		noticed; /* the last address that a notice had, for a CBR without one */
	bool has_synced; /* perf gives the first PSB the offset 0 */
	bool has_ratio;	 /* a core-to-bus ratio has been printed */
};

struct synthesiser {
	struct itrace_options options;
	const struct trace_facts *facts;
	const struct trace_format *format; /* the owner sets it before any event comes */
	struct printer *printer;
	struct line_filter *filter; /* or NULL; the owner sets it too */
	bool follows_calls;
	bool has_perf_quirks;	    /* which only the text format imitates */
	unsigned int branch_filter; /* a branch needs one of these flags */

	struct histories histories;
	struct line_stacks stacks;
	ARRAY(struct queue_state) queues;
	uint64_t gaps[GAP_KINDS];
};

void synthesiser_init(struct synthesiser *synthesiser, const struct script_options *options,
		      const struct trace_facts *facts, const struct recording *recording,
		      struct printer *printer);
void synthesiser_deinit(struct synthesiser *synthesiser);

/* The least that the stream has to report. */
enum flow_detail synthesiser_detail(const struct synthesiser *synthesiser);
void synthesiser_take(struct synthesiser *synthesiser, const struct stream_item *item);
