/* The formats of tracepoints: storing them in a recording, and printing raw samples by them. */
#pragma once

#include "util/base/buffer.h"
#include "util/base/error.h"
#include "util/perfdata/record.h"

struct tracepoints;

/* Names the kernel's functions, for formats that print one. */
struct kernel_names {
	/* The function that holds *@address, which becomes its start; or NULL. */
	const char *(*find)(void *context, uint64_t *address);
	void *context;
};

/* @metadata must outlive it; its tracing data may come later. @names may be NULL. */
struct tracepoints *tracepoints_create(const struct perfdata_metadata *metadata,
				       const struct kernel_names *names);
void tracepoints_destroy(struct tracepoints *tracepoints);

/*
 * The text of a sample, as "prev_comm=sh prev_pid=7 ...", which lasts until the next call. NULL
 * if it is no tracepoint's, if its format is missing or damaged, or if it does not fit the format.
 */
const char *tracepoints_describe(struct tracepoints *tracepoints,
				 const struct perfdata_record *sample);

/* The description of tracepoints that a recording carries: a copy of their formats in tracefs. */

#define TRACING_DATA_MAGIC "\027\010\104tracing"

/*
 * Appends the content of the TRACING_DATA feature for @count tracepoints, each named
 * "SYSTEM:NAME". @tracefs is where tracefs is mounted.
 */
MUST_CHECK struct error *tracing_data_build(const char *tracefs, const char *const *tracepoints,
					    size_t count, struct buffer *data);
