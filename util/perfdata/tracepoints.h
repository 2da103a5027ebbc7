/* Prints the raw data of tracepoint samples by the formats that their recording carries. */
#pragma once

#include "util/perfdata/record.h"

struct tracepoints;

/* @metadata must outlive it. Its tracing data may come later. */
struct tracepoints *tracepoints_create(const struct perfdata_metadata *metadata);
void tracepoints_destroy(struct tracepoints *tracepoints);

/*
 * The text of a sample, as "prev_comm=sh prev_pid=7 ...", which lasts until the next call. NULL
 * if it is no tracepoint's, if its format is missing or damaged, or if it does not fit the format.
 */
const char *tracepoints_describe(struct tracepoints *tracepoints,
				 const struct perfdata_record *sample);
