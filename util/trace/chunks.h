/* Chunks of trace that wait for their side-band, and a place for those that lie in no file. */
#pragma once

#include "util/base/array.h"
#include "util/trace/format.h"

struct chunk_store {
	ARRAY(struct trace_chunk) waiting;
	size_t before_last_round; /* how many of them came before the last FINISHED_ROUND */
	int fd;			  /* a temporary file, or -1 */
	uint64_t size;
};

void chunk_store_init(struct chunk_store *store);
void chunk_store_deinit(struct chunk_store *store);

MUST_CHECK struct error *chunk_store_add(struct chunk_store *store, struct trace_chunk chunk);
/* Hands the first @count waiting chunks to @source. */
MUST_CHECK struct error *chunk_store_deliver(struct chunk_store *store, size_t count,
					     struct trace_source *source);

/* Copies @bytes to a temporary file that lasts as long as the store. */
MUST_CHECK struct error *chunk_store_keep(struct chunk_store *store, const void *bytes, size_t size,
					  struct perfdata_payload *kept);
/* Gives back the space of trace from a pipe, which will not be read again. */
void chunk_store_release(struct chunk_store *store, const struct perfdata_payload *kept);
