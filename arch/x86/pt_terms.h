/* The terms of an intel_pt event, against what the CPU can do. */
#pragma once

#include "util/record/kernel/terms.h"

/* Fills in perf's defaults, and checks the result: the kernel would say only EINVAL. */
MUST_CHECK struct error *pt_terms_settle(const struct pmu *pmu, struct record_event *event,
					 bool sampled);

/* About how many bytes of trace lie between two sync points. */
uint64_t pt_terms_sync_period(const struct pmu *pmu, const struct record_event *event);

/* Appends the optional terms that this CPU has, and their values, each after a semicolon. */
void pt_terms_describe(const struct pmu *pmu, struct buffer *text);
