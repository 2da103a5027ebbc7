/* Recording Arm CoreSight trace, through the kernel source. */
#pragma once

#include "util/record/itrace_record.h"
#include "util/record/source.h"

/* For a plan whose trace event is of the cs_etm PMU. */
MUST_CHECK struct error *cs_etm_record_create(struct record_plan *plan, struct event_source *source,
					      struct itrace_record **format);

/* The driver makes the PMU's folder whether or not there is a trace unit and a sink. */
bool cs_etm_is_present(const char *root);
/* For 'itrace doctor': describes the trace units, or says why they cannot be used. */
MUST_CHECK struct error *cs_etm_check(struct buffer *found);
