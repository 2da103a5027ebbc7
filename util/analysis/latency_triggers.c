/*
 * Finds the calls that fired duration triggers. The recording tells each one's thread, its duration
 * and a time by which it had returned.
 *
 * If the call outlasted the ring, the thread's trace starts somewhere within it, and its frame is
 * learnt only when its callees return. If it ended in a tail call, its frame is never seen, and the
 * call is known only as the last one to return from the outermost frame.
 */
#include "util/analysis/latency_passes.h"

/* The estimate of a ring's size assumes an even rate of trace, so it adds a quarter. */
#define RING_MARGIN 1.25
#define LARGEST_RING (UINT64_C(1) << 40)

struct triggered_thread {
	int64_t tid;
	size_t next, end; /* its calls in ->triggered that may be still to come */
	/* Of its trace since the last break. */
	bool has_started, follows_gap;
	uint64_t start_time, start_instructions;
	size_t outer_frame; /* the last that returned, plus one */
};

static int compare_by_thread(const void *left, const void *right)
{
	const struct triggered_call *a = left, *b = right;

	return compare_u64(a->snapshot->tid, b->snapshot->tid) ?:
		       compare_u64(a->hit->end, b->hit->end);
}

static int compare_by_duration(const void *left, const void *right)
{
	const struct triggered_call *a = left, *b = right;

	return compare_u64(b->hit->duration, a->hit->duration) ?:
		       compare_u64(a->hit->snapshot, b->hit->snapshot);
}

void latency_triggers_start(struct latency *latency)
{
	hashmap_init(&latency->triggered_threads, sizeof(int64_t), sizeof(struct triggered_thread));
	array_sort(&latency->triggered, compare_by_thread);
	for (size_t i = 0; i < latency->triggered.count; i++) {
		int64_t tid = latency->triggered.items[i].snapshot->tid;
		struct triggered_thread *thread = hashmap_insert(&latency->triggered_threads, &tid);

		if (!thread->end)
			thread->next = i;
		thread->end = i + 1;
	}
}

static struct triggered_thread *thread_of(struct latency *latency, const struct call_stack *stack)
{
	return stack->thread ?
		       hashmap_find(&latency->triggered_threads, &(int64_t){ stack->thread->tid }) :
		       NULL;
}

void latency_triggers_take(void *latency, struct call_stack *stack, const struct flow_event *event)
{
	if (event->type != FLOW_GAP && event->type != FLOW_CUT)
		return;

	struct triggered_thread *thread = thread_of(latency, stack);

	if (thread)
		thread->follows_gap = event->type == FLOW_GAP;
}

static void thread_leave_outermost(struct latency *latency, struct triggered_thread *thread,
				   const struct frame *frame)
{
	if (!thread->has_started) {
		thread->has_started = true;
		thread->start_time = frame->time;
		thread->start_instructions = frame->instructions;
		thread->outer_frame = 0;
	}
	array_push(&latency->outer_frames,
		   (struct outer_frame){ frame->function, thread->outer_frame });
	thread->outer_frame = latency->outer_frames.count;
}

/*
 * On hardware the thread runs on, and the time in its trace lags, so later calls may seem to have
 * returned in time too. The one that fired is the longest of those that ended while it ran.
 */
static bool is_better(const struct triggered_call *candidate, const struct triggered_call *best)
{
	uint64_t best_end = best->traced.time + best->traced.duration;

	if (!best->is_found || best->hit->end - best_end > best->hit->duration)
		return true;
	if (candidate->is_named != best->is_named)
		return candidate->is_named;
	return candidate->traced.duration >= best->traced.duration;
}

void latency_triggers_leave(struct latency *latency, struct call_stack *stack,
			    const struct frame *frame, bool is_cut)
{
	bool is_outermost = stack->frames.count == 1;
	bool is_named = latency_matches(latency, frame);
	struct triggered_thread *thread =
		is_outermost || is_named ? thread_of(latency, stack) : NULL;

	if (!thread)
		return;
	thread->has_started &= !(is_outermost && is_cut);
	if (is_cut || !stack->time)
		return;
	if (is_outermost)
		thread_leave_outermost(latency, thread, frame);
	while (thread->next < thread->end &&
	       latency->triggered.items[thread->next].hit->end < stack->time)
		thread->next++;
	if (thread->next == thread->end)
		return;

	struct triggered_call *best = &latency->triggered.items[thread->next];
	struct triggered_call candidate = {
		.hit = best->hit, .snapshot = best->snapshot, .is_found = true, .is_named = is_named
	};
	const struct measured_call *last =
		latency->calls.count ? array_last(&latency->calls) : NULL;

	if (is_named && last && last->thread == stack->thread &&
	    last->start == frame->instructions && frame_is_whole(frame, false)) {
		candidate.traced = *last;
		candidate.whole = latency->calls.count;
	} else if (is_outermost && thread->start_time) {
		candidate.traced = (struct measured_call){
			.thread = stack->thread,
			.time = thread->start_time,
			.duration = stack->time - thread->start_time,
			.instructions = stack->instructions - thread->start_instructions,
			.start = thread->start_instructions,
		};
		candidate.outer_frame = thread->outer_frame;
		candidate.follows_gap = thread->follows_gap;
	} else {
		return;
	}
	if (is_better(&candidate, best))
		*best = candidate;
}

/* A snapshot that is far from full was not cut short by its size. */
static uint64_t ring_needed(const struct triggered_call *call, uint64_t ring_size)
{
	if (call->whole || call->follows_gap || !ring_size || call->snapshot->bytes < ring_size / 2)
		return 0;

	double rings = (double)call->hit->duration / (double)max_u64(call->traced.duration, 1);
	double bytes = (double)ring_size * (rings > 1 ? rings : 1) * RING_MARGIN;

	return round_up_to_power_of_two(bytes < (double)LARGEST_RING ? (uint64_t)bytes :
								       LARGEST_RING);
}

/* What returned in an earlier snapshot, or ran for far longer, is another call. */
static bool is_plausible(const struct triggered_call *call, const struct recording *recording)
{
	uint64_t end = call->traced.time + call->traced.duration;

	if (call->snapshot != recording->snapshots.items &&
	    end + call->hit->duration < call->snapshot[-1].time)
		return false;
	return call->is_found &&
	       (call->is_named || call->traced.duration / 2 < call->hit->duration);
}

void latency_triggers_finish(struct latency *latency, const struct recording *recording)
{
	size_t kept = 0;

	array_for_each(call, &latency->triggered) {
		if (!is_plausible(call, recording))
			continue;
		call->ring_needed = ring_needed(call, recording->snapshot_size);
		latency->triggered.items[kept++] = *call;
	}
	latency->triggered.count = kept;
	array_sort(&latency->triggered, compare_by_duration);
}
