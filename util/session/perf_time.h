/*
 * The times that perf gives to a stream's events, which are not quite the measured ones.
 *
 * Time moves on only with an instruction that a packet reports; those before it keep the earlier
 * time. In PT from per-CPU rings, a return to user space is put later than the last timestamp, by
 * two cycles for each instruction since, and time then stands still until the trace has caught up.
 */
#pragma once

#include "util/pt/clock.h"
#include "util/session/session.h"

struct perf_timer {
	ARRAY(struct flow_event) events; /* the result */

	const struct pt_clock_config *clock; /* NULL if returns to user space are left alone */
	uint8_t ratio;			     /* of core to bus */
	uint64_t time;			     /* the last one given */
	uint64_t ticks;			     /* of the last timestamp */
	uint64_t instructions;		     /* since then */
};

void perf_timer_init(struct perf_timer *timer, const struct session *session,
		     const struct trace_queue *queue);
void perf_timer_deinit(struct perf_timer *timer);

/* Replaces ->events by the next events of the queue. A run during which time moves becomes two. */
void perf_timer_take(struct perf_timer *timer, const struct flow_event *events, size_t count);
