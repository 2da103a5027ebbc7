/*
 * What this machine lets this user record, for 'itrace doctor'.
 *
 * Each check asks the kernel as the recorder would. It fails with the recorder's own error, or
 * describes what it found in @found.
 */
#pragma once

#include "util/base/buffer.h"
#include "util/base/error.h"

MUST_CHECK struct error *survey_sampling(struct buffer *found);
MUST_CHECK struct error *survey_hardware_counters(struct buffer *found);
MUST_CHECK struct error *survey_kernel_code(struct buffer *found);
MUST_CHECK struct error *survey_whole_cpus(struct buffer *found);
MUST_CHECK struct error *survey_tracepoints(struct buffer *found);
MUST_CHECK struct error *survey_function_triggers(struct buffer *found);
MUST_CHECK struct error *survey_duration_triggers(struct buffer *found);
MUST_CHECK struct error *survey_kcore(struct buffer *found);
MUST_CHECK struct error *survey_pmus(struct buffer *found);
MUST_CHECK struct error *survey_locked_memory(struct buffer *found);

/* Opens the trace PMU @name on this thread, and maps rings for it. */
MUST_CHECK struct error *survey_trace_unit(const char *name, struct buffer *found);
