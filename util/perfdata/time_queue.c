#include "util/perfdata/time_queue.h"

#include "util/base/heap.h"
#include "util/perfdata/format.h"

void time_queue_deinit(struct time_queue *queue)
{
	array_for_each(entry, &queue->heap)
		free(entry->queued);
	array_deinit(&queue->heap);
	free(queue->taken);
	*queue = (struct time_queue){ 0 };
}

static bool is_before(struct time_queue_entry a, struct time_queue_entry b)
{
	return a.time != b.time ? a.time < b.time : a.sequence < b.sequence;
}

static size_t memory_of(const struct record_frame *frame)
{
	return sizeof(struct time_queue_entry) + sizeof(struct queued_frame) + frame->header.size;
}

void time_queue_add(struct time_queue *queue, uint64_t time, const struct record_frame *frame)
{
	size_t size = cursor_left(&frame->body);
	struct queued_frame *queued = xmalloc(sizeof(*queued) + size);

	queued->frame = *frame;
	queued->frame.body.next = memcpy(queued->body, frame->body.next, size);
	queued->frame.body.end = queued->body + size;

	struct time_queue_entry entry = { time, queue->sequence++, queued };

	heap_push(&queue->heap, entry, is_before);
	queue->size += memory_of(frame);
	queue->newest = max_u64(queue->newest, time);
	queue->disordered |= time < queue->forced;
}

void time_queue_finish_round(struct time_queue *queue)
{
	queue->released = queue->newest_of_last_round;
	queue->newest_of_last_round = queue->newest;
}

void time_queue_release_all(struct time_queue *queue)
{
	queue->released = UINT64_MAX;
}

const struct record_frame *time_queue_peek(const struct time_queue *queue)
{
	return queue->heap.count ? &queue->heap.items[0].queued->frame : NULL;
}

const struct record_frame *time_queue_take(struct time_queue *queue, bool hold)
{
	if (!queue->heap.count)
		return NULL;

	const struct time_queue_entry *first = &queue->heap.items[0];

	if (hold || first->time > queue->released) {
		if (queue->size <= PERFDATA_MAX_QUEUE_SIZE)
			return NULL;
		queue->forced = first->time;
	}
	free(queue->taken);
	queue->taken = heap_pop(&queue->heap, is_before).queued;
	queue->size -= memory_of(&queue->taken->frame);
	return &queue->taken->frame;
}
