/* A growable run of bytes. A zeroed one is empty. */
#pragma once

#include "util/base/common.h"

struct buffer {
	uint8_t *bytes;
	size_t size;
	size_t capacity;
};

void buffer_deinit(struct buffer *buffer);

/* Adds @size bytes for the caller to fill, and returns them. */
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
/* In the host's byte order. */
void buffer_append_u32(struct buffer *buffer, uint32_t value);
void buffer_append_u64(struct buffer *buffer, uint64_t value);
/* Adds zeros up to a multiple of @alignment. */
void buffer_pad(struct buffer *buffer, size_t alignment);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Drops the first @size bytes. */
void buffer_consume(struct buffer *buffer, size_t size);
/* The content with a NUL after it, valid until the buffer changes. */
char *buffer_string(struct buffer *buffer);
