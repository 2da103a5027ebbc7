/*
 * What this machine lets this user record, for 'itrace doctor'.
 *
 * Each check asks the kernel as the recorder would. It fails with the recorder's own error, or
 * describes what it found in @found.
 */
#pragma once

#include "util/base/buffer.h"
#include "util/base/error.h"

MUST_CHECK struct error *check_sampling(struct buffer *found);
MUST_CHECK struct error *check_hardware_counters(struct buffer *found);
MUST_CHECK struct error *check_kernel_code(struct buffer *found);
MUST_CHECK struct error *check_whole_cpus(struct buffer *found);
MUST_CHECK struct error *check_tracepoints(struct buffer *found);
MUST_CHECK struct error *check_function_triggers(struct buffer *found);
MUST_CHECK struct error *check_duration_triggers(struct buffer *found);
MUST_CHECK struct error *check_kcore(struct buffer *found);
MUST_CHECK struct error *check_pmus(struct buffer *found);
MUST_CHECK struct error *check_locked_memory(struct buffer *found);

/* Opens the trace PMU @name on this thread, and maps rings for it. */
MUST_CHECK struct error *check_trace_unit(const char *name, struct buffer *found);
