/*
 * The times that perf gives to a stream's events, which are not quite the measured ones.
 *
 * Time moves on only with an instruction that a packet reports; those before it keep the earlier
 * time. In per-CPU rings a format may put a return to user space later than the last timestamp (see
 * ->adjust_time), and time then stands still until the trace has caught up.
 *
 * The position of a sync point is also made perf's, which counts the padding of payloads.
 */
#pragma once

#include "util/session/session.h"

struct perf_timer {
	ARRAY(struct flow_event) events;

	const struct trace_queue *queue;
	const struct trace_source *source; /* NULL if returns to user space are left alone */
	uint8_t ratio;			   /* of core to bus */
	uint64_t time;			   /* the last one given */
	uint64_t ticks;			   /* of the last timestamp */
	uint64_t instructions;		   /* since then */
};

void perf_timer_init(struct perf_timer *timer, const struct session *session,
		     const struct trace_queue *queue);
void perf_timer_deinit(struct perf_timer *timer);

/* Changes the times of the queue's next events. A run gets that of its last instruction. */
void perf_timer_stamp(struct perf_timer *timer, struct flow_event *events, size_t count);
/* The same into ->events, where a run of FLOW_BRANCHES during which time moves becomes two. */
void perf_timer_split(struct perf_timer *timer, struct flow_event *events, size_t count);
