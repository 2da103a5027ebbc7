#include "util/base/sort.h"

#include <string.h>

#include "util/base/memory.h"

#define DIGIT_BITS 9
#define DIGITS (1U << DIGIT_BITS)
#define FEW_ITEMS 48

static void sort_by_insertion(struct sort_item *items, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct sort_item item = items[i];
		size_t place = i;

		for (; place && items[place - 1].key > item.key; place--)
			items[place] = items[place - 1];
		items[place] = item;
	}
}

static void sort_by_digit(const struct sort_item *from, struct sort_item *to, size_t count,
			  unsigned int shift)
{
	size_t places[DIGITS] = { 0 };
	size_t total = 0;

	for (size_t i = 0; i < count; i++)
		places[(from[i].key >> shift) % DIGITS]++;
	for (size_t digit = 0; digit < DIGITS; digit++) {
		total += places[digit];
		places[digit] = total - places[digit];
	}
	for (size_t i = 0; i < count; i++) {
		struct sort_item *place = &to[places[(from[i].key >> shift) % DIGITS]++];

		/* The processor does not foresee so many streams. */
		__builtin_prefetch((void *)((uintptr_t)place + CACHE_LINE_SIZE), true);
		*place = from[i];
	}
}

void sort_items(struct sort_item *items, size_t count)
{
	if (count <= FEW_ITEMS) {
		sort_by_insertion(items, count);
		return;
	}

	uint64_t differing = 0;

	for (size_t i = 1; i < count; i++)
		differing |= items[i].key ^ items[0].key;
	if (!differing)
		return;

	AUTO_FREE struct sort_item *spare = xreallocarray(NULL, count, sizeof(*items));
	struct sort_item *from = items;

	/* Bits in which all keys agree need no pass. */
	while (differing) {
		unsigned int shift = __builtin_ctzll(differing);
		struct sort_item *to = from == items ? spare : items;

		sort_by_digit(from, to, count, shift);
		differing &= ~low_bits(shift + DIGIT_BITS);
		from = to;
	}
	if (from != items)
		memcpy(items, from, count * sizeof(*items));
}
