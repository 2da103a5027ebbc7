#include "util/perfdata/time_queue.h"

#include "util/perfdata/limits.h"

void time_queue_deinit(struct time_queue *queue)
{
	array_for_each(entry, &queue->heap)
		free(entry->queued);
	array_deinit(&queue->heap);
	free(queue->taken);
	*queue = (struct time_queue){ 0 };
}

static bool is_before(const struct time_queue_entry *a, const struct time_queue_entry *b)
{
	return a->time != b->time ? a->time < b->time : a->sequence < b->sequence;
}

static void heap_insert(struct time_queue *queue, struct time_queue_entry entry)
{
	array_push(&queue->heap, entry);

	struct time_queue_entry *items = queue->heap.items;
	size_t hole = queue->heap.count - 1;

	for (; hole && is_before(&entry, &items[(hole - 1) / 2]); hole = (hole - 1) / 2)
		items[hole] = items[(hole - 1) / 2];
	items[hole] = entry;
}

static void heap_remove_first(struct time_queue *queue)
{
	struct time_queue_entry *items = queue->heap.items;
	size_t count = --queue->heap.count;
	size_t hole = 0;

	for (size_t child; (child = 2 * hole + 1) < count; hole = child) {
		child += child + 1 < count && is_before(&items[child + 1], &items[child]);
		if (!is_before(&items[child], &items[count]))
			break;
		items[hole] = items[child];
	}
	items[hole] = items[count];
}

static size_t memory_of(const struct frame *frame)
{
	return sizeof(struct time_queue_entry) + sizeof(struct queued_frame) + frame->header.size;
}

void time_queue_add(struct time_queue *queue, uint64_t time, const struct frame *frame)
{
	size_t size = cursor_left(&frame->body);
	struct queued_frame *queued = xmalloc(sizeof(*queued) + size);

	queued->frame = *frame;
	queued->frame.body.next = memcpy(queued->body, frame->body.next, size);
	queued->frame.body.end = queued->body + size;
	heap_insert(queue, (struct time_queue_entry){ time, queue->sequence++, queued });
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

const struct frame *time_queue_take(struct time_queue *queue)
{
	if (!queue->heap.count)
		return NULL;

	const struct time_queue_entry *first = &queue->heap.items[0];

	if (first->time > queue->released) {
		if (queue->size <= PERFDATA_MAX_QUEUE_SIZE)
			return NULL;
		queue->forced = first->time;
	}
	free(queue->taken);
	queue->taken = first->queued;
	queue->size -= memory_of(&queue->taken->frame);
	heap_remove_first(queue);
	return &queue->taken->frame;
}
