/* Memory for many small things that never move and are freed together. A zeroed arena is empty. */
#pragma once

#include "util/base/array.h"

struct arena {
	ARRAY(void *) chunks;
	uint8_t *next;
	size_t left;
};

void arena_deinit(struct arena *arena);
/* Not zeroed; aligned for a pointer or a 64-bit number. */
ALLOCATOR void *arena_alloc(struct arena *arena, size_t size);
ALLOCATOR char *arena_strndup(struct arena *arena, const char *string, size_t length);
