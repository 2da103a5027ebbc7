#include "util/image/code_queue.h"

#include "util/base/heap.h"

struct queued_code {
	uint64_t time;
	uint64_t number; /* keeps the order of what has the same time */
	struct written_code code;
	char storage[];
};

void code_queue_deinit(struct code_queue *queue)
{
	array_for_each(item, &queue->heap)
		free(*item);
	array_deinit(&queue->heap);
}

static bool is_before(const struct queued_code *a, const struct queued_code *b)
{
	return (compare_u64(a->time, b->time) ?: compare_u64(a->number, b->number)) < 0;
}

void code_queue_push(struct code_queue *queue, const struct written_code *code, uint64_t time)
{
	size_t name_size = code->name ? strlen(code->name) + 1 : 0;
	struct queued_code *item = xmalloc(sizeof(*item) + code->size + name_size);

	*item = (struct queued_code){ time, queue->pushed++, *code };
	item->code.bytes = memcpy(item->storage, code->bytes, code->size);
	if (code->name)
		item->code.name = memcpy(item->storage + code->size, code->name, name_size);

	heap_push(&queue->heap, item, is_before);
}

void code_queue_release(struct code_queue *queue, struct machine *machine, uint64_t time)
{
	while (queue->heap.count && queue->heap.items[0]->time <= time) {
		AUTO_FREE struct queued_code *item = heap_pop(&queue->heap, is_before);

		machine_write_code(machine, &item->code, item->time);
	}
}
