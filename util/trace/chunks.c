#include "util/trace/chunks.h"

#include <fcntl.h>

#include "util/base/file.h"
#include "util/perfdata/checksum.h"

void chunk_store_init(struct chunk_store *store)
{
	*store = (struct chunk_store){ .fd = -1 };
}

void chunk_store_deinit(struct chunk_store *store)
{
	array_deinit(&store->waiting);
	file_close(&store->fd);
}

struct error *chunk_store_keep(struct chunk_store *store, const void *bytes, size_t size,
			       struct perfdata_payload *kept)
{
	if (store->fd < 0)
		TRY(file_create_temporary(&store->fd));
	TRY(error_hint(file_write_all(store->fd, "a temporary copy of the trace", bytes, size),
		       "set TMPDIR to a directory with more room"));
	*kept = (struct perfdata_payload){ .size = size, .fd = store->fd, .offset = store->size };
	store->size += size;
	return NULL;
}

void chunk_store_release(struct chunk_store *store, const struct perfdata_payload *kept)
{
	/* Where the file system cannot do this, the space is only held for longer. */
	if (store->fd >= 0 && kept->fd == store->fd && !kept->bytes)
		fallocate(store->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, kept->offset,
			  kept->size);
}

struct error *chunk_store_add(struct chunk_store *store, struct trace_chunk chunk)
{
	struct trace_checksums *checksums = chunk.data.checksums;

	if (chunk.data.bytes)
		TRY(chunk_store_keep(store, chunk.data.bytes, chunk.data.size, &chunk.data));
	if (checksums)
		checksums->start = chunk.data.offset;
	chunk.data.checksums = checksums;
	array_push(&store->waiting, chunk);
	return NULL;
}

struct error *chunk_store_deliver(struct chunk_store *store, size_t count,
				  struct trace_source *source)
{
	if (!count)
		return NULL;
	for (size_t i = 0; i < count; i++)
		TRY(source->ops->take_chunk(source, &store->waiting.items[i]));
	store->waiting.count -= count;
	memmove(store->waiting.items, store->waiting.items + count,
		store->waiting.count * sizeof(*store->waiting.items));
	/*
	 * All the chunks of a file wait at once, so the list is large: it is freed for decoding to
	 * use.
	 */
	if (!store->waiting.count)
		array_deinit(&store->waiting);
	return NULL;
}
