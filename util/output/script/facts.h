/* What script needs to know about a recording's trace, besides its events. */
#pragma once

#include "util/session/session.h"

struct trace_facts {
	bool is_coresight;
	bool has_time, has_cpu;
	double ns_per_tick;	    /* or 0 */
	unsigned int nominal_ratio; /* the core-to-bus ratio at which the TSC runs, or 0 */
};

/* @info is the recording's AUXTRACE_INFO record. */
void trace_facts_take(struct trace_facts *facts, const struct session *session,
		      const struct perfdata_record *info);
/* For an input that is not perf.data. */
void trace_facts_guess(struct trace_facts *facts, const struct session *session);

/* The frequency of the core at a core-to-bus @ratio, or 0. */
unsigned int trace_facts_megahertz(const struct trace_facts *facts, unsigned int ratio);
