/*
 * The bounds-checked cursor that all parsing goes through.
 *
 * A read past the end gives zero and sets ->overrun, which stays set. A parser reads a whole
 * structure and then checks once.
 */
#pragma once

#include <endian.h>
#include <string.h>

#include "util/base/common.h"

struct cursor {
	const uint8_t *next;
	const uint8_t *end;
	bool big_endian; /* of the numbers in the data */
	bool overrun;
};

static inline uint64_t load_le64(const void *bytes)
{
	uint64_t value;

	memcpy(&value, bytes, sizeof(value));
	return le64toh(value);
}

/* A little-endian number of 0 to 8 bytes. */
static inline uint64_t load_le(const void *bytes, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value |= (uint64_t)((const uint8_t *)bytes)[i] << (8 * i);
	return value;
}

/* A cursor over little-endian data. */
static inline struct cursor cursor_over(const void *bytes, size_t size)
{
	return (struct cursor){ .next = bytes,
				.end = size ? (const uint8_t *)bytes + size : bytes };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->end - cursor->next;
}

/* The next @size bytes, or NULL if there are fewer. */
static inline const void *cursor_bytes(struct cursor *cursor, uint64_t size)
{
	const uint8_t *bytes = cursor->next;

	if (unlikely(size > cursor_left(cursor))) {
		cursor->next = cursor->end;
		cursor->overrun = true;
		return NULL;
	}
	if (size)
		cursor->next += size;
	return bytes;
}

/* A number of 1 to 8 bytes. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t size)
{
	const void *bytes = cursor_bytes(cursor, size);
	uint64_t raw = 0;

	if (bytes)
		memcpy(&raw, bytes, size);
	return cursor->big_endian ? be64toh(raw) >> (64 - 8 * size) : le64toh(raw);
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
	return cursor_number(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
	return cursor_number(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
	return cursor_number(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
	return cursor_number(cursor, 8);
}

/* A string and its NUL. Without a NUL before the end it is an overrun, and "". */
static inline const char *cursor_string(struct cursor *cursor)
{
	size_t left = cursor_left(cursor);
	const char *string =
		cursor_bytes(cursor, (left ? strnlen((const char *)cursor->next, left) : 0) + 1);

	return string ? string : "";
}

/* Takes the next @size bytes as a cursor of their own, which inherits an overrun. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
	const void *bytes = cursor_bytes(cursor, size);
	struct cursor part = cursor_over(bytes, bytes ? size : 0);

	part.big_endian = cursor->big_endian;
	part.overrun = cursor->overrun;
	return part;
}

/* Takes @count items, where the count comes from the input and may be anything. */
static inline struct cursor cursor_take_array(struct cursor *cursor, uint64_t count,
					      size_t item_size)
{
	return cursor_take(cursor, min_u64(count, UINT32_MAX) * item_size);
}
