#include "util/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/base/array.h"

void buffer_deinit(struct buffer *buffer)
{
	free(buffer->bytes);
	*buffer = (struct buffer){ 0 };
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
	/* One byte stays spare, for buffer_string(). */
	if (buffer->capacity - buffer->size <= size)
		buffer->bytes =
			array_grow(buffer->bytes, &buffer->capacity, buffer->size + size + 1, 1);
	buffer->size += size;
	return buffer->bytes + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
	if (size)
		memcpy(buffer_extend(buffer, size), bytes, size);
}

void buffer_append_u32(struct buffer *buffer, uint32_t value)
{
	buffer_append(buffer, &value, sizeof(value));
}

void buffer_append_u64(struct buffer *buffer, uint64_t value)
{
	buffer_append(buffer, &value, sizeof(value));
}

void buffer_pad(struct buffer *buffer, size_t alignment)
{
	size_t padding = align_up(buffer->size, alignment) - buffer->size;

	memset(buffer_extend(buffer, padding), 0, padding);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0)
		memory_exhausted();
	buffer_append(buffer, text, length);
	free(text);
}

void buffer_consume(struct buffer *buffer, size_t size)
{
	if (!size)
		return;
	buffer->size -= size;
	memmove(buffer->bytes, buffer->bytes + size, buffer->size);
}

char *buffer_string(struct buffer *buffer)
{
	*(char *)buffer_extend(buffer, 0) = '\0';
	return (char *)buffer->bytes;
}
