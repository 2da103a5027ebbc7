/* Numbers of seven bits a byte, lowest first, as in LEB128 and protocol buffers. */
#pragma once

#include "util/base/buffer.h"
#include "util/base/cursor.h"

#define VARINT_BITS 7
#define VARINT_MORE 0x80
#define VARINT_MAX_SIZE 10

/* Returns the bytes written. */
static inline size_t varint_encode(uint8_t bytes[VARINT_MAX_SIZE], uint64_t value)
{
	size_t size = 0;

	for (; value >= VARINT_MORE; value >>= VARINT_BITS)
		bytes[size++] = value | VARINT_MORE;
	bytes[size++] = value;
	return size;
}

static inline void buffer_append_varint(struct buffer *buffer, uint64_t value)
{
	uint8_t bytes[VARINT_MAX_SIZE];

	buffer_append(buffer, bytes, varint_encode(bytes, value));
}

/* @size as a varint, and then the bytes. */
static inline void buffer_append_sized(struct buffer *buffer, const void *bytes, size_t size)
{
	buffer_append_varint(buffer, size);
	buffer_append(buffer, bytes, size);
}

/* One that is too long is an overrun. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
	uint64_t value = 0;

	for (unsigned int i = 0; i < VARINT_MAX_SIZE; i++) {
		uint8_t byte = cursor_u8(cursor);

		value |= (uint64_t)(byte & ~VARINT_MORE) << (i * VARINT_BITS);
		if (byte < VARINT_MORE)
			return value;
	}
	cursor->overrun = true;
	return 0;
}

/* 0, -1, 1, -2 become 0, 1, 2, 3, so that a small difference is short whatever its sign. */
static inline uint64_t zigzag_encode(uint64_t difference)
{
	return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t zigzag_decode(uint64_t value)
{
	return value >> 1 ^ -(value & 1);
}
