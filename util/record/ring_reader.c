#include "util/record/ring_reader.h"

#include "util/base/cursor.h"
#include "util/base/units.h"

/* A driver that has refused to start is asked again at once, and then ever less often. */
#define FIRST_RETRY_NS (2 * NS_PER_MS)
#define LONGEST_RETRY_NS NS_PER_SECOND
#define MOST_DOUBLINGS 10

void ring_reader_deinit(struct ring_reader *reader)
{
	buffer_deinit(&reader->records);
	array_deinit(&reader->spans);
}

static void report_damage(struct ring_reader *reader, const struct ring *ring)
{
	struct note note = {
		.kind = NOTE_LOSS,
		.loss = { .time = event_source_now(reader->source),
			  .cpu = ring->cpu,
			  .tid = ring->tid,
			  .reason = "a ring was overwritten by something other than its producer" },
	};

	reader->consumer->note(reader->consumer, &note);
}

/* The @size bytes from position @start of an area. The second piece is empty unless they wrap. */
static void locate(const uint8_t *area, uint64_t area_size, uint64_t start, uint64_t size,
		   struct iovec pieces[2])
{
	uint64_t offset = start & (area_size - 1);
	uint64_t first = min_u64(size, area_size - offset);

	pieces[0] = (struct iovec){ (void *)(area + offset), first };
	pieces[1] = (struct iovec){ (void *)area, size - first };
}

/*
 * Returns whether the run is a refused start. That is empty and truncated, as a run that finds the
 * ring full is too. The producer may have seen the tail of the read before the last.
 */
static bool see_run(const struct ring_reader *reader, struct ring *ring,
		    const struct perf_event_header *record)
{
	struct cursor body = cursor_over(record + 1, record->size - sizeof(*record));
	uint64_t offset = cursor_u64(&body);
	uint64_t size = cursor_u64(&body);
	bool is_truncated = cursor_u64(&body) & PERF_AUX_FLAG_TRUNCATED;
	bool had_room = reader->overwrites || offset - ring->aux_older < ring->aux_size / 2;

	ring->run_end = offset + size;
	ring->truncated |= is_truncated;
	if (size)
		ring->refusals = 0;
	if (size || !is_truncated || !had_room)
		return false;
	ring->was_refused = true;
	if (ring->refusals++ && ring->retry_at <= monotonic_ns())
		ring->retry_at = monotonic_ns() +
				 min_u64(FIRST_RETRY_NS << min_u64(ring->refusals, MOST_DOUBLINGS),
					 LONGEST_RETRY_NS);
	return true;
}

/* Returns false at the first thing that is not one of the kernel's records. */
static bool deliver_records(struct ring_reader *reader, struct ring *ring)
{
	struct event_source *source = reader->source;

	reader->consumer->cpu = ring->cpu;
	for (size_t at = 0; at < reader->records.size;) {
		const struct perf_event_header *record = (const void *)(reader->records.bytes + at);
		size_t left = reader->records.size - at;

		if (left < sizeof(*record) || record->size < sizeof(*record) ||
		    record->size > left || record->size % PERFDATA_ALIGNMENT)
			return false;
		at += record->size;
		reader->consumer->is_refusal =
			record->type == PERF_RECORD_AUX && see_run(reader, ring, record);
		if (source->ops->inspect && !source->ops->inspect(source, ring, record))
			continue;
		if (!record->type || record->type >= PERFDATA_RECORD_FIRST_USER)
			return false;
		reader->consumer->record(reader->consumer, record);
	}
	return true;
}

static void read_data_area(struct ring_reader *reader, struct ring *ring)
{
	uint64_t head = ring_data_head(ring);
	uint64_t size = head - ring->data_tail;
	struct iovec pieces[2];

	reader->records.size = 0;
	if (size <= ring->data_size) {
		locate(ring->data, ring->data_size, ring->data_tail, size, pieces);
		buffer_append(&reader->records, pieces[0].iov_base, pieces[0].iov_len);
		buffer_append(&reader->records, pieces[1].iov_base, pieces[1].iov_len);
	}
	/* The release keeps the copy above from being overtaken by the producer's next write. */
	ring->data_tail = head;
	__atomic_store_n(&ring->control->data_tail, head, __ATOMIC_RELEASE);
	if (size > ring->data_size || !deliver_records(reader, ring))
		report_damage(reader, ring);
}

void ring_reader_read_records(struct ring_reader *reader)
{
	array_for_each(ring, &reader->source->rings) {
		if ((*ring)->data_size)
			read_data_area(reader, *ring);
	}
}

static void copy_trace(struct ring_reader *reader, const struct ring *ring, struct aux_span span)
{
	struct itrace_record *format = reader->format;
	struct iovec pieces[2];

	if (span.start == span.head)
		return;

	struct perfdata_auxtrace_record place = {
		.offset = span.start,
		.reference = format->reference ? format->reference(format) : 0,
		.index = ring->index,
		.tid = ring->tid,
		.cpu = ring->cpu,
	};

	locate(ring->aux, ring->aux_size, span.start, span.head - span.start, pieces);
	reader->consumer->trace(reader->consumer, &place, pieces);
}

static struct aux_span unread_span(const struct ring *ring)
{
	return (struct aux_span){ ring->aux_old, ring->aux_size ? ring_aux_head(ring) : 0 };
}

/*
 * A refused start asks the kernel to disable the event, which it does only once the event has been
 * running again. No record need tell of that, so such a ring is revived in every round.
 */
static struct error *finish_read(struct itrace_record *format, struct ring *ring, bool found_trace)
{
	ring->must_rest = ring->refusals && ring->truncated && monotonic_ns() < ring->retry_at;
	if (format && format->read_finish && (found_trace || ring->truncated || ring->was_refused))
		TRY(format->read_finish(format, ring));
	ring->truncated = ring->must_rest;
	return NULL;
}

struct error *ring_reader_read_side_band(struct ring_reader *reader)
{
	reader->overwrites = true;
	ring_reader_read_records(reader);
	array_for_each(ring, &reader->source->rings)
		TRY(finish_read(reader->format, *ring, false));
	return NULL;
}

static struct error *read_aux_area(struct ring_reader *reader, struct ring *ring,
				   struct aux_span span)
{
	if (span.head - span.start > ring->aux_size)
		report_damage(reader, ring);
	else
		copy_trace(reader, ring, span);
	ring->aux_older = ring->aux_old;
	ring->aux_old = span.head;
	__atomic_store_n(&ring->control->aux_tail, span.head, __ATOMIC_RELEASE);
	return finish_read(reader->format, ring, span.start != span.head);
}

/* How far a ring has to be read, by the records that have come from it. */
static uint64_t required_head(const struct ring *ring)
{
	uint64_t head = unread_span(ring).head;

	/* A producer that ran out of room is restarted, so give it all the room there is. */
	if (ring->truncated)
		return head;
	/* A run that has ended meanwhile must not go to a later file than its record. */
	return ring->run_end <= head ? ring->run_end : 0;
}

/* Returns whether one grew. That cannot go on for long, because no tail has moved yet. */
static bool extend_spans(struct ring_reader *reader)
{
	bool grew = false;

	for (size_t i = 0; i < reader->spans.count; i++) {
		uint64_t head = required_head(reader->source->rings.items[i]);
		struct aux_span *span = &reader->spans.items[i];

		grew |= head > span->head;
		span->head = max_u64(span->head, head);
	}
	return grew;
}

/* The records are read after the heads, so that every mapping that the trace ran in is before it.
 */
struct error *ring_reader_read_all(struct ring_reader *reader)
{
	struct ring **rings = reader->source->rings.items;

	reader->spans.count = 0;
	array_for_each(ring, &reader->source->rings)
		array_push(&reader->spans, unread_span(*ring));
	do
		ring_reader_read_records(reader);
	while (extend_spans(reader));
	for (size_t i = 0; i < reader->spans.count; i++) {
		if (rings[i]->aux_size)
			TRY(read_aux_area(reader, rings[i], reader->spans.items[i]));
	}
	return NULL;
}

/* The newest bytes of a ring, at most @limit. */
static struct error *find_span(struct itrace_record *format, struct ring *ring, uint64_t limit,
			       struct aux_span *span)
{
	*span = unread_span(ring);
	if (ring->aux_size && format->find_snapshot)
		TRY(format->find_snapshot(format, ring, &span->head, &span->start));
	limit = min_u64(limit, min_u64(ring->aux_size, span->head));
	span->start = span->head - min_u64(span->head - span->start, limit);
	if (span->start < ring->aux_floor && ring->aux_floor <= span->head)
		span->start = ring->aux_floor;
	return NULL;
}

static struct error *copy_snapshot(struct ring_reader *reader, const struct snapshot_order *order,
				   uint64_t *bytes)
{
	struct ring **rings = reader->source->rings.items;

	reader->spans.count = 0;
	array_for_each(ring, &reader->source->rings) {
		struct aux_span span;

		TRY(find_span(reader->format, *ring, order->ring_size, &span));
		array_push(&reader->spans, span);
		*bytes += span.head - span.start;
	}
	ring_reader_read_records(reader);
	if (!*bytes && order->skip_if_empty)
		return NULL;
	reader->consumer->note(reader->consumer, &order->note);
	for (size_t i = 0; i < reader->spans.count; i++) {
		copy_trace(reader, rings[i], reader->spans.items[i]);
		rings[i]->aux_old = reader->spans.items[i].head;
	}
	return NULL;
}

struct error *ring_reader_snapshot(struct ring_reader *reader, const struct snapshot_order *order,
				   uint64_t *bytes)
{
	struct itrace_record *format = reader->format;
	struct error *error = format->snapshot_start ? format->snapshot_start(format) : NULL;

	*bytes = 0;
	if (!error)
		error = copy_snapshot(reader, order, bytes);
	if (format->snapshot_finish)
		error = error_first(error, format->snapshot_finish(format));
	return error;
}

void ring_reader_end_overlap(struct ring_reader *reader)
{
	array_for_each(ring, &reader->source->rings)
		(*ring)->aux_floor = (*ring)->aux_old;
}
