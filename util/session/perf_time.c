#include "util/session/perf_time.h"

void perf_timer_init(struct perf_timer *timer, const struct session *session,
		     const struct trace_queue *queue)
{
	*timer = (struct perf_timer){ .queue = queue };
	if (queue->cpu >= 0 && session->source->ops->adjust_time)
		timer->source = session->source;
}

void perf_timer_deinit(struct perf_timer *timer)
{
	array_deinit(&timer->events);
}

static bool is_user(uint64_t address)
{
	return (int64_t)address > 0;
}

static bool returns_to_user(const struct flow_event *event)
{
	bool branches = event->type == FLOW_INTERRUPT ||
			(event->type == FLOW_RUN && event->flags & FLOW_TAKEN);

	return (event->type == FLOW_BEGIN || (branches && !is_user(event->from))) &&
	       is_user(event->to);
}

static inline uint64_t time_for(struct perf_timer *timer, const struct flow_event *event)
{
	if (event->ticks != timer->ticks) {
		timer->ticks = event->ticks;
		timer->instructions = 0;
	}
	if (event->type == FLOW_RUN)
		timer->instructions += event->instructions;
	else if (event->type == FLOW_NOTICE && event->notice == NOTICE_CORE_BUS_RATIO)
		timer->ratio = event->payload;

	if (event->flags & FLOW_IMPLIED && timer->time)
		return timer->time;
	if (timer->source && event->ticks && returns_to_user(event))
		return timer->source->ops->adjust_time(timer->source, timer->ticks,
						       timer->instructions, timer->ratio);
	return max_u64(event->time, timer->time);
}

/* Adds all of @run but its last instruction as a run of its own, and leaves that one in @run. */
static void split_off_body(struct perf_timer *timer, struct flow_event *run)
{
	struct flow_event body = *run;

	body.flags = (run->flags & FLOW_IN_TRANSACTION) | FLOW_IMPLIED;
	body.kind = BRANCH_NONE;
	body.trait = TRAIT_NONE;
	body.size = run->sizes[--body.instructions - 1];
	body.time = timer->time;
	body.from = run->from - body.size;
	body.to = run->from;
	body.to_region = run->region;
	array_push(&timer->events, body);

	run->start = run->from;
	run->sizes += body.instructions;
	run->instructions = 1;
}

static inline void move_on(struct perf_timer *timer, struct flow_event *event)
{
	const struct trace_queue *queue = timer->queue;

	if (event->type == FLOW_NOTICE && event->notice == NOTICE_SYNC)
		event->payload +=
			queue->pieces.items[trace_queue_find(queue, event->payload)].padding;
	timer->time = event->type == FLOW_CUT ? 0 : event->time;
}

void perf_timer_stamp(struct perf_timer *timer, struct flow_event *events, size_t count)
{
	for (struct flow_event *event = events; event < events + count; event++) {
		event->time = time_for(timer, event);
		move_on(timer, event);
	}
}

void perf_timer_split(struct perf_timer *timer, struct flow_event *events, size_t count)
{
	timer->events.count = 0;
	for (struct flow_event *event = events; event < events + count; event++) {
		event->time = time_for(timer, event);
		if (event->time != timer->time && timer->time && event->type == FLOW_RUN &&
		    event->instructions > 1)
			split_off_body(timer, event);
		move_on(timer, event);
		array_push(&timer->events, *event);
	}
}
