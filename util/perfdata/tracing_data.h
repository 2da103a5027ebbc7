/* The description of tracepoints that a recording carries: a copy of their formats in tracefs. */
#pragma once

#include "util/base/buffer.h"
#include "util/base/error.h"

#define TRACING_DATA_MAGIC "\027\010\104tracing"

/*
 * Appends the content of the TRACING_DATA feature for @count tracepoints, each named
 * "SYSTEM:NAME". @tracefs is where tracefs is mounted.
 */
MUST_CHECK struct error *tracing_data_build(const char *tracefs, const char *const *tracepoints,
					    size_t count, struct buffer *data);
