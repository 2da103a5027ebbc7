#include <linux/slab.h>

#include "output.h"

void *ring_create(struct perf_event *event, void **pages, int page_count, bool overwrite)
{
	struct ring *ring = kmalloc(sizeof(*ring), GFP_KERNEL);

	if (ring)
		*ring = (struct ring){ pages, page_count * PAGE_SIZE, overwrite };
	return ring;
}

void ring_destroy(void *ring)
{
	kfree(ring);
}

bool output_open(struct output *output, struct perf_event *event)
{
	output->ring = perf_aux_output_begin(&output->handle, event);
	output->written = 0;
	return output->ring;
}

void output_close(struct output *output, u64 flags)
{
	if (flags)
		perf_aux_output_flag(&output->handle, flags);
	perf_aux_output_end(&output->handle, output->written);
	output->ring = NULL;
}

unsigned long output_position(const struct output *output)
{
	return output->handle.head + output->written;
}

unsigned long output_room(const struct output *output)
{
	return output->ring->overwrite ? LONG_MAX : output->handle.size - output->written;
}

bool output_is_crowded(const struct output *output, unsigned long size)
{
	return output_room(output) < size + output->ring->size / 4;
}

void output_put(struct output *output, u8 byte)
{
	unsigned long offset = output_position(output) % output->ring->size;
	u8 *page = output->ring->pages[offset / PAGE_SIZE];

	page[offset % PAGE_SIZE] = byte;
	output->written++;
}

void output_write(struct output *output, const struct packets *packets)
{
	for (unsigned int i = 0; i < packets->size; i++)
		output_put(output, packets->bytes[i]);
}
