/* Recording Intel Processor Trace, through the kernel source. */
#pragma once

#include "util/record/itrace_record.h"
#include "util/record/source.h"

/* For a plan whose trace event is of the intel_pt PMU. */
MUST_CHECK struct error *intel_pt_record_create(struct record_plan *plan,
						struct event_source *source,
						struct itrace_record **format);

bool intel_pt_is_present(const char *root);
/* For 'itrace doctor': describes the trace unit, or says why it cannot be used. */
MUST_CHECK struct error *intel_pt_check(struct buffer *found);
