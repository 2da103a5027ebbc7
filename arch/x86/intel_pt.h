/* Recording Intel Processor Trace, through the kernel source. */
#pragma once

#include "util/record/itrace_record.h"
#include "util/record/source.h"

/* For a plan whose trace event is of the intel_pt PMU. */
MUST_CHECK struct error *intel_pt_record_create(struct record_plan *plan,
						struct event_source *source,
						struct itrace_record **format);
