/*
 * Where CoreSight trace goes.
 *
 * The ETR is shared. It collects 16-byte frames from all CPUs in a buffer of its own, which is
 * copied to the ring of the last CPU that stops. It has no interrupt, and keeps the newest trace.
 *
 * A TRBE belongs to one CPU and writes unformatted trace straight into the ring. It interrupts at
 * a limit, and the trace starts afresh after that.
 */
#pragma once

#include "output.h"

struct sink {
	/* These two leave the run closed if they fail. */
	bool (*start)(struct output *output, struct perf_event *event);
	/* Prepares for one more write. Returns 1, 0 if the trace has stopped, or -EAGAIN. */
	int (*make_room)(struct output *output, bool patient);
	void (*write)(struct output *output, u8 trace_id, const struct packets *packets);
	void (*stop)(struct output *output);
};

extern const struct sink etr_sink, trbe_sink;
