#include "arch/software/producer/saved_code.h"

#include "util/base/cursor.h"
#include "util/base/memory.h"

#define TRANSLATED 0xff

struct page_copy {
	uint8_t bytes[GUEST_PAGE_SIZE];
	uint8_t mask[GUEST_PAGE_SIZE]; /* TRANSLATED for the bytes of blocks, else 0 */
	bool is_announced;	       /* else a decoder has all of it from its file */
};

struct saved_page {
	uint64_t address;
	struct page_copy *copy; /* NULL once it is unmapped */
};

static uint64_t page_of(uint64_t address)
{
	return address & -(uint64_t)GUEST_PAGE_SIZE;
}

void saved_code_init(struct saved_code *saved)
{
	hashmap_init(&saved->pages, sizeof(uint64_t), sizeof(struct saved_page));
}

static bool has_page(const struct saved_code *saved, uint64_t address)
{
	const struct saved_page *page = hashmap_find(&saved->pages, &address);

	return page && page->copy;
}

bool saved_code_covers(const struct saved_code *saved, uint64_t start, uint64_t end)
{
	return saved->pages.count &&
	       (has_page(saved, page_of(start)) || has_page(saved, page_of(end - 1)));
}

void saved_code_assume_page(struct saved_code *saved, uint64_t address, const void *bytes)
{
	struct saved_page *page = hashmap_insert(&saved->pages, &address);

	page->copy = xcalloc(1, sizeof(*page->copy));
	memcpy(page->copy->bytes, bytes, GUEST_PAGE_SIZE);
}

static bool was_rewritten(const struct page_copy *copy, const uint8_t *bytes)
{
	uint64_t changes = 0;

	for (size_t i = 0; i < GUEST_PAGE_SIZE; i += sizeof(changes))
		changes |= (load_le64(copy->bytes + i) ^ load_le64(bytes + i)) &
			   load_le64(copy->mask + i);
	return changes;
}

/* Saves the bytes from @first to @last in the page, and all around them that has not run. */
static void save_around(struct saved_page *page, const uint8_t *bytes, size_t first, size_t last,
			struct announcer *announcer)
{
	struct page_copy *copy = page->copy;

	while (first > 0 && !copy->mask[first - 1])
		first--;
	while (last < GUEST_PAGE_SIZE && !copy->mask[last])
		last++;
	memcpy(copy->bytes + first, bytes + first, last - first);
	copy->is_announced = true;
	announcer->code(announcer, page->address + first, copy->bytes + first, last - first);
}

/* Returns whether any of the page has been announced. */
static bool add_to_page(struct saved_code *saved, uintptr_t base, uint64_t start, uint64_t end,
			struct announcer *announcer)
{
	uint64_t address = page_of(start);
	struct saved_page *page = hashmap_insert(&saved->pages, &address);
	const uint8_t *bytes = (const uint8_t *)(base + address);
	size_t first = start - address, size = end - start;
	bool is_new = !page->copy || was_rewritten(page->copy, bytes);

	if (is_new) {
		free(page->copy);
		page->copy = xcalloc(1, sizeof(*page->copy));
	}
	if (is_new || memcmp(page->copy->bytes + first, bytes + first, size) != 0)
		save_around(page, bytes, first, first + size, announcer);
	memset(page->copy->mask + first, TRANSLATED, size);
	return page->copy->is_announced;
}

void saved_code_add_block(struct saved_code *saved, uintptr_t base, uint64_t start, uint64_t end,
			  struct announcer *announcer)
{
	uint64_t next_page = page_of(start) + GUEST_PAGE_SIZE;
	bool is_announced = add_to_page(saved, base, start, min_u64(end, next_page), announcer);

	if (end <= next_page)
		return;
	is_announced |= add_to_page(saved, base, next_page, end, announcer);
	/* A decoder needs each instruction in one piece. */
	if (is_announced)
		announcer->code(announcer, start, (const void *)(base + start), end - start);
}

void saved_code_forget(struct saved_code *saved, uint64_t start, uint64_t end)
{
	for (uint64_t address = start; saved->pages.count && address < end;
	     address += GUEST_PAGE_SIZE) {
		struct saved_page *page = hashmap_find(&saved->pages, &address);

		if (page) {
			free(page->copy);
			page->copy = NULL;
		}
	}
}
