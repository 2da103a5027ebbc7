#include "util/session/stream.h"

#include "util/base/heap.h"
#include "util/perfdata/parse.h"
#include "util/perfdata/time_queue.h"
#include "util/session/cursor.h"
#include "util/session/session.h"

/*
 * The times that perf gives to a stream's events, which are not quite the measured ones.
 *
 * Time moves on only with an instruction that a packet reports; those before it keep the earlier
 * time. In per-CPU rings a format may put a return to user space later than the last timestamp (see
 * ->adjust_time), and time then stands still until the trace has caught up.
 *
 * The position of a sync point is also made perf's, which counts the padding of payloads.
 */
struct perf_timer {
	ARRAY(struct flow_event) events;

	const struct trace_queue *queue;
	const struct trace_source *source; /* NULL if returns to user space are left alone */
	uint8_t ratio;			   /* of core to bus */
	uint64_t time;			   /* the last one given */
	uint64_t ticks;			   /* of the last timestamp */
	uint64_t instructions;		   /* since then */
};

static void perf_timer_init(struct perf_timer *timer, const struct session *session,
			    const struct trace_queue *queue)
{
	*timer = (struct perf_timer){ .queue = queue };
	if (queue->cpu >= 0 && session->source->ops->adjust_time)
		timer->source = session->source;
}

static void perf_timer_deinit(struct perf_timer *timer)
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

/* Changes the times of the queue's next events. A run gets that of its last instruction. */
static void perf_timer_stamp(struct perf_timer *timer, struct flow_event *events, size_t count)
{
	for (struct flow_event *event = events; event < events + count; event++) {
		event->time = time_for(timer, event);
		move_on(timer, event);
	}
}

/* As perf_timer_stamp(), but into ->events, and a run during which time moves becomes two. */
static void perf_timer_split(struct perf_timer *timer, struct flow_event *events, size_t count)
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

/* Bytes to decode at once: few enough that the events stay in the processor's cache. */
#define STEP_SIZE 128
/* The first step is only to learn a queue's time, and there may be thousands of queues. */
#define FIRST_STEP_SIZE 64

/* The records of a pipe wait for the trace of their time, up to this much of them. */
#define MAX_HELD_SIZE (8 * MIB)

#define AFTER_ALL UINT64_MAX

/* The decoding of one queue. */
struct lane {
	const struct trace_queue *queue;
	struct trace_cursor *cursor; /* NULL before it starts, and once it has ended */
	bool ended;
	bool in_heap;
	uint64_t turn; /* among lanes of one time */
	struct perf_timer timer;

	const struct flow_event *next, *end; /* the events that are still to be delivered */
	uint64_t time;			     /* of the next one */
};

struct shared_cache {
	const struct flow_rules *rules;
	struct flow_cache *cache;
};

struct flow_stream {
	struct session *session;
	struct stream_options options;
	ARRAY(struct shared_cache) caches;
	ARRAY(struct lane *) lanes;
	ARRAY(struct lane *) heap; /* those that have events, earliest first */
	struct lane *current;	   /* the last item's; it is not in the heap */
	uint64_t limit;		   /* the time up to which that one may go on */
	uint64_t turns;

	bool rereading;			      /* the records of a file */
	const struct perfdata_record *record; /* the next of those */
	struct time_queue held;		      /* the records of a pipe */
	struct parsed_record parsed;

	struct stream_item item;
};

static bool is_before(const struct lane *a, const struct lane *b)
{
	return a->time != b->time ? a->time < b->time : a->turn < b->turn;
}

static void heap_add(struct flow_stream *stream, struct lane *lane)
{
	bool goes_on = lane == stream->current && lane->time <= stream->limit;

	lane->turn = goes_on ? 0 : ++stream->turns;
	lane->in_heap = true;
	heap_push(&stream->heap, lane, is_before);
}

static struct flow_cache *cache_for(struct flow_stream *stream, const struct flow_rules *rules)
{
	array_for_each(shared, &stream->caches) {
		if (!memcmp(shared->rules, rules, sizeof(*rules)))
			return shared->cache;
	}

	struct flow_cache *cache = flow_cache_create(rules, stream->options.detail, NULL);

	array_push(&stream->caches, (struct shared_cache){ rules, cache });
	return cache;
}

static void start_lane(struct flow_stream *stream, struct lane *lane)
{
	perf_timer_init(&lane->timer, stream->session, lane->queue);
	lane->cursor = xmalloc(sizeof(*lane->cursor));
	trace_cursor_init(lane->cursor, stream->session, lane->queue,
			  cache_for(stream, &lane->queue->config->rules), 0, UINT64_MAX);
	if (stream->options.is_timed && decoder_has_stamps(lane->queue->config))
		trace_cursor_start_timer(lane->cursor);
}

static void end_lane(struct lane *lane)
{
	if (lane->cursor)
		trace_cursor_deinit(lane->cursor);
	free(lane->cursor);
	lane->cursor = NULL;
	lane->ended = true;
	perf_timer_deinit(&lane->timer);
}

/* Decodes until the lane has events, or until it has run out of trace. */
static struct error *decode(const struct flow_stream *stream, struct lane *lane, size_t step)
{
	struct walker *walker = &lane->cursor->walker;

	walker_drop_events(walker);
	while (!walker_ready_events(walker) && trace_cursor_is_ready(lane->cursor))
		TRY(trace_cursor_advance(lane->cursor, step));
	if (!walker_ready_events(walker))
		return NULL;
	lane->next = walker->events.items;
	lane->end = lane->next + walker_ready_events(walker);
	if (stream->options.times == TIMES_OF_PERF)
		perf_timer_stamp(&lane->timer, walker->events.items, walker->events.count);
	if (stream->options.times == TIMES_OF_PERF_BY_INSTRUCTION) {
		perf_timer_split(&lane->timer, walker->events.items, walker->events.count);
		lane->next = lane->timer.events.items;
		lane->end = lane->next + lane->timer.events.count;
	}
	return NULL;
}

/* Puts the lane into the heap, if it has more events. */
static struct error *refill(struct flow_stream *stream, struct lane *lane, size_t step)
{
	if (lane->next == lane->end)
		TRY(decode(stream, lane, step));
	if (lane->next != lane->end) {
		lane->time = !stream->options.timeless && lane->end[-1].time ? lane->next->time :
									       AFTER_ALL;
		heap_add(stream, lane);
	} else if (lane->cursor->finished) {
		end_lane(lane);
	}
	return NULL;
}

/* Looks for trace in new queues, and in those that had run out of it. */
static struct error *wake_lanes(struct flow_stream *stream)
{
	const struct session *session = stream->session;

	if (stream->options.without_trace)
		return NULL;
	for (size_t i = 0; i < session->host.queues.count; i++) {
		if (i == stream->lanes.count) {
			array_push(&stream->lanes, xcalloc(1, sizeof(struct lane)));
			stream->lanes.items[i]->queue = session->host.queues.items[i];
			start_lane(stream, stream->lanes.items[i]);
		}

		struct lane *lane = stream->lanes.items[i];

		if (!lane->ended && !lane->in_heap)
			TRY(refill(stream, lane, FIRST_STEP_SIZE));
	}
	return NULL;
}

static struct error *start(struct flow_stream *stream)
{
	struct session *session = stream->session;

	if (session->reader && !perfdata_is_seekable(session->reader))
		return wake_lanes(stream);
	if (!session->loaded)
		TRY(session_load(session));
	stream->rereading = session->reader && stream->options.records;
	if (stream->rereading)
		TRY(perfdata_rewind(session->reader, PERFDATA_TIME_ORDER));
	return wake_lanes(stream);
}

struct error *stream_open(struct session *session, const struct stream_options *options,
			  struct flow_stream **stream)
{
	struct flow_stream *created = xcalloc(1, sizeof(*created));

	created->session = session;
	created->options = *options;

	struct error *error = start(created);

	if (error)
		stream_close(created);
	else
		*stream = created;
	return error;
}

void stream_close(struct flow_stream *stream)
{
	if (!stream)
		return;
	array_for_each(lane, &stream->lanes) {
		end_lane(*lane);
		free(*lane);
	}
	array_for_each(shared, &stream->caches)
		flow_cache_destroy(shared->cache);
	array_deinit(&stream->lanes);
	array_deinit(&stream->heap);
	array_deinit(&stream->caches);
	time_queue_deinit(&stream->held);
	free(stream);
}

static void hold(struct flow_stream *stream, const struct perfdata_record *record)
{
	struct record_frame frame = { .header = { record->type, record->misc, record->size },
				      .body = record->body,
				      .position = record->position,
				      .fd = -1 };

	time_queue_add(&stream->held, record->time, &frame);
}

/* Takes in one more record of a pipe. */
static struct error *feed(struct flow_stream *stream)
{
	const struct perfdata_record *record;

	TRY(session_feed(stream->session, &record));
	if (record && stream->options.records && record->type != PERFDATA_RECORD_AUXTRACE)
		hold(stream, record);

	bool may_release_trace = !record || record->type >= PERFDATA_RECORD_FIRST_USER ||
				 (record->type == PERF_RECORD_SAMPLE && record->sample.aux.size);

	return may_release_trace ? wake_lanes(stream) : NULL;
}

static struct error *reread(struct flow_stream *stream)
{
	while (stream->rereading && !stream->record) {
		TRY(perfdata_next(stream->session->reader, &stream->record));
		stream->rereading = stream->record;
		if (stream->record && stream->record->type == PERFDATA_RECORD_AUXTRACE)
			stream->record = NULL;
	}
	return NULL;
}

/* Whether there is a next record, and its time. */
static bool peek_record(const struct flow_stream *stream, uint64_t *time)
{
	if (stream->record)
		*time = stream->record->time;
	else if (stream->held.heap.count)
		*time = stream->held.heap.items[0].time;
	return stream->record || stream->held.heap.count;
}

static bool is_record_due(const struct flow_stream *stream, uint64_t time)
{
	const struct session *session = stream->session;

	if (stream->heap.count)
		return time <= stream->heap.items[0]->time;
	return !time || session->loaded || !session->source || stream->options.without_trace ||
	       stream->held.size > MAX_HELD_SIZE;
}

static struct error *deliver_record(struct flow_stream *stream)
{
	struct perfdata_reader *reader = stream->session->reader;

	stream->item = (struct stream_item){ .record = stream->record ?: &stream->parsed.record };
	if (stream->record) {
		stream->record = NULL;
		return NULL;
	}
	time_queue_release_all(&stream->held);
	return perfdata_parse_record(perfdata_metadata(reader), perfdata_name(reader),
				     time_queue_take(&stream->held, false), &stream->parsed);
}

/* Delivers the events of the earliest lane, up to those of time @last. */
static void deliver_events(struct flow_stream *stream, uint64_t last)
{
	struct lane *lane = heap_pop(&stream->heap, is_before);
	const struct flow_event *events = lane->next;
	size_t count = lane->end - events;

	if (stream->heap.count)
		last = min_u64(last, stream->heap.items[0]->time);
	if (last != AFTER_ALL) {
		size_t available = count;

		for (count = 1; count < available && events[count].time <= last;)
			count++;
	}
	lane->in_heap = false;
	stream->limit = last;
	lane->next += count;
	stream->current = lane;
	stream->item =
		(struct stream_item){ .events = events, .count = count, .queue = lane->queue };

	const struct walker *walker = &lane->cursor->walker;

	if (walker->timer)
		stream->item.shares = &walker_shares(walker).runs[events - walker->events.items];
}

struct error *stream_next(struct flow_stream *stream, const struct stream_item **item)
{
	*item = NULL;
	if (stream->current)
		TRY(refill(stream, stream->current, STEP_SIZE));
	stream->current = NULL;
	TRY(reread(stream));

	for (;;) {
		uint64_t time = 0;
		bool has_record = peek_record(stream, &time);

		if (has_record && is_record_due(stream, time)) {
			TRY(deliver_record(stream));
			break;
		}
		if (stream->heap.count) {
			deliver_events(stream, has_record ? time - 1 : AFTER_ALL);
			break;
		}
		if (stream->session->loaded)
			return NULL;
		TRY(feed(stream));
	}
	*item = &stream->item;
	return NULL;
}
