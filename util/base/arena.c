#include "util/base/arena.h"

#define FIRST_CHUNK_SIZE 64
#define DOUBLINGS 12

void arena_deinit(struct arena *arena)
{
	array_for_each(chunk, &arena->chunks)
		free(*chunk);
	array_deinit(&arena->chunks);
	arena->left = 0;
}

void *arena_alloc(struct arena *arena, size_t size)
{
	size = align_up(max_u64(size, 1), sizeof(uint64_t));
	if (size > arena->left) {
		arena->left =
			max_u64(size, FIRST_CHUNK_SIZE << min_u64(arena->chunks.count, DOUBLINGS));
		arena->next = xmalloc(arena->left);
		array_push(&arena->chunks, arena->next);
	}
	arena->next += size;
	arena->left -= size;
	return arena->next - size;
}

char *arena_strndup(struct arena *arena, const char *string, size_t length)
{
	char *copy = memcpy(arena_alloc(arena, length + 1), string, length);

	copy[length] = '\0';
	return copy;
}
