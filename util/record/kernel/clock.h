/*
 * The counter that stamps a trace, and how it turns into the time of perf's records.
 *
 * The kernel publishes the conversion in each ring's control page.
 */
#pragma once

#include "util/perfdata/format.h"

/* The TSC on x86, the virtual counter on arm64, and 0 elsewhere. */
uint64_t clock_counter(void);

/* A whole TIME_CONV record. Its ->has_zero is 0 where the kernel keeps time by other means. */
struct perfdata_time_conv_record clock_conversion(const struct perf_event_mmap_page *control);
uint64_t clock_convert(const struct perfdata_time_conv_record *conversion, uint64_t counter);
