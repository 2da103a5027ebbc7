#include "arch/software/native/runtime/cache.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "arch/software/native/runtime/libc.h"
#include "util/base/memory.h"

#define CACHE_SIZE (256 * MIB)
/* For a program that has a limit on its memory, or locks all of it. */
#define SMALL_CACHE_SIZE (8 * MIB)
/* The most that one block takes of any part. */
#define BLOCK_RESERVE (16 * KIB)

/* Linux 6.1 and later: it makes a huge page at once, even of shared memory. */
#define ADVICE_COLLAPSE 25

#define MAX_CHAIN_LENGTH 32
#define TARGETS_SIZE (TARGET_SLOTS * sizeof(uint64_t))
/* For each piece of this size, the directory has the last block that starts at or before it. */
#define DIRECTORY_GRAIN 512

struct block_list {
	uint64_t address;
	struct cached_block *first;
};

static size_t directory_size(const struct cache *cache)
{
	return cache->size / DIRECTORY_GRAIN * sizeof(*cache->directory);
}

/* The tables, the directory and the records. */
static size_t data_size(const struct cache *cache)
{
	return 2 * TARGETS_SIZE + directory_size(cache) + cache->size;
}

static size_t code_room(const struct cache *cache)
{
	return 2 * cache->size + HUGE_PAGE_SIZE;
}

static void keep_private(void *memory, size_t size)
{
	madvise(memory, size, MADV_DONTFORK);
	madvise(memory, size, MADV_DONTDUMP);
}

/*
 * A position-independent program's data is within reach from just below it. That of any other has
 * addresses of 32 bits, and the kernel's choice is then near the libraries.
 */
static bool map_code(struct cache *cache)
{
	uint64_t wish = cache->near > 4 * GIB ? page_start(cache->near) - GIB : 0;
	size_t room = code_room(cache);
	long start = KERNEL(SYS_mmap, wish, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	if (is_failure(start))
		return false;
	cache->reservations[0] = (void *)start;
	cache->code = (uint8_t *)align_up(start, HUGE_PAGE_SIZE);
	cache->writable = cache->code + cache->size;

	/* With an old size of 0, mremap maps the same pages again. */
	bool is_mapped =
		!is_failure(KERNEL(SYS_mmap, cache->code, cache->size, PROT_READ | PROT_EXEC,
				   MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1)) &&
		!is_failure(KERNEL(SYS_mremap, cache->code, 0, cache->size,
				   MREMAP_MAYMOVE | MREMAP_FIXED, cache->writable)) &&
		!KERNEL(SYS_mprotect, cache->writable, cache->size, PROT_READ | PROT_WRITE);

	keep_private((void *)start, room);
	return is_mapped;
}

static void start_empty(struct cache *cache)
{
	cache->next_code = 0;
	cache->next_stub = cache_first_stub(cache);
	cache->next_record = cache->records;
	cache->newest = NULL;
	hashmap_deinit(&cache->by_address);
	hashmap_deinit(&cache->by_page);
	hashmap_init(&cache->by_address, sizeof(uint64_t), sizeof(struct block_list));
	hashmap_init(&cache->by_page, sizeof(uint64_t), sizeof(struct block_list));
}

static bool is_limited(int resource)
{
	struct rlimit limit = { 0 };

	KERNEL(SYS_prlimit64, 0, resource, NULL, &limit);
	return limit.rlim_cur < TIGHT_LIMIT;
}

void cache_unmap(struct cache *cache)
{
	if (cache->reservations[0])
		KERNEL(SYS_munmap, cache->reservations[0], code_room(cache));
	if (cache->reservations[1])
		KERNEL(SYS_munmap, cache->reservations[1], TARGETS_SIZE + data_size(cache));
	cache_forget_memory(cache);
}

bool cache_init(struct cache *cache)
{
	cache->is_small |= is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA);
	cache->size = cache->is_small ? SMALL_CACHE_SIZE : CACHE_SIZE;

	/* Translated code needs each table to be aligned to its size. */
	uint8_t *data = map_pages(TARGETS_SIZE + data_size(cache));

	cache->reservations[0] = NULL;
	cache->reservations[1] = data;
	if (!data || !map_code(cache)) {
		cache_unmap(cache);
		return false;
	}
	keep_private(data, TARGETS_SIZE + data_size(cache));
	cache->targets = (uint64_t *)align_up((uintptr_t)data, TARGETS_SIZE);
	cache->directory = (struct cached_block **)(cache->targets + 2 * TARGET_SLOTS);
	cache->records = (uint8_t *)cache->directory + directory_size(cache);
	/* Only a large program gets that far, and repays the zeroing of huge pages. */
	madvise(cache->records + HUGE_PAGE_SIZE, cache->size - HUGE_PAGE_SIZE, MADV_HUGEPAGE);
	start_empty(cache);
	return true;
}

void cache_shrink(struct cache *cache)
{
	struct cache small = *cache;

	small.is_small = true;
	if (!cache_init(&small)) {
		cache_clear(cache);
		return;
	}
	cache_unmap(cache);
	*cache = small;
}

bool cache_is_full(const struct cache *cache)
{
	return cache->next_code + BLOCK_RESERVE > cache_first_stub(cache) ||
	       cache->next_stub + BLOCK_RESERVE > cache->size ||
	       cache->next_record + BLOCK_RESERVE > cache->records + cache->size;
}

void cache_clear(struct cache *cache)
{
	/* The advice fails for locked memory. */
	if (madvise(cache->targets, data_size(cache), MADV_DONTNEED))
		memset(cache->targets, 0, cache->next_record - (uint8_t *)cache->targets);
	start_empty(cache);
}

void *cache_add_record(struct cache *cache, size_t size)
{
	void *record = cache->next_record;

	cache->next_record += align_up(size, sizeof(uint64_t));
	return record;
}

struct cached_block *cache_begin_block(struct cache *cache, uint64_t address, enum entry_kind entry)
{
	struct cached_block *block = cache_add_record(cache, sizeof(*block));

	block->address = address;
	block->entry = entry;
	block->start = cache->next_code;
	return block;
}

void cache_list_block(struct cache *cache, struct cached_block *block)
{
	struct block_list *here = hashmap_insert(&cache->by_address, &block->address);
	struct block_list *page =
		hashmap_insert(&cache->by_page, &(uint64_t){ page_start(block->address) });

	block->next_at_address = here->first;
	here->first = block;
	block->next_in_page = page->first;
	page->first = block;
}

/* Once the cache has outgrown one huge page, it is put into huge pages to spare the TLB. */
static void collapse_pages(struct cache *cache, uint32_t start, uint32_t end)
{
	size_t page = end & -HUGE_PAGE_SIZE;

	if (page && start <= page && page < end)
		madvise(cache->code + page - HUGE_PAGE_SIZE, 2 * HUGE_PAGE_SIZE, ADVICE_COLLAPSE);
}

void cache_end_block(struct cache *cache, struct cached_block *block, uint32_t end)
{
	collapse_pages(cache, block->start, end);
	for (size_t i = align_up(block->start, DIRECTORY_GRAIN); i < end; i += DIRECTORY_GRAIN)
		cache->directory[i / DIRECTORY_GRAIN] = block;
	if (cache->newest)
		__atomic_store_n(&cache->newest->next, block, __ATOMIC_RELEASE);
	cache->newest = block;
	cache->next_code = end;
}

const struct cached_block *cache_locate(const struct cache *cache, uint64_t address,
					struct point *point)
{
	uint32_t offset = address - (uintptr_t)cache->code;
	const struct cached_block *block = cache->directory[offset / DIRECTORY_GRAIN], *next;

	while ((next = __atomic_load_n(&block->next, __ATOMIC_ACQUIRE)) && next->start <= offset)
		block = next;
	offset -= block->start;

	const struct point *found = block->points + block->point_count - 1;

	while (found->code > offset)
		found--;
	*point = *found;
	if (point->position == IN_COPY)
		point->source += offset - point->code;
	return block;
}

static bool has_entry(const struct cached_block *block, enum entry_kind entry)
{
	return entry == ENTRY_JUMP || entry == block->entry ||
	       (entry == ENTRY_CALL && block->entry == ENTRY_INDIRECT_CALL);
}

struct cached_block *cache_find(const struct cache *cache, uint64_t address, enum entry_kind entry)
{
	const struct block_list *here = hashmap_find(&cache->by_address, &address);
	struct cached_block *block = here ? here->first : NULL;

	while (block && !has_entry(block, entry))
		block = block->next_at_address;
	return block;
}

void cache_link(struct cache *cache, struct exit *exit, struct cached_block *block)
{
	if (exit->is_linked)
		return;
	exit->is_linked = true;
	exit->next_link = block->links;
	block->links = exit;
	cache_patch(cache, exit->site, exit->kind == EXIT_CALL ? block->call_entry : block->body);
}

static uint64_t *slot_of(const struct cache *cache, const struct cached_block *block)
{
	return cache_targets(cache, block->entry == ENTRY_INDIRECT_CALL) +
	       block->address % TARGET_SLOTS;
}

static struct cached_block *first_in_slot(const struct cache *cache, const uint64_t *slot)
{
	return *slot ? (struct cached_block *)cache_locate(cache, *slot, &(struct point){ 0 }) :
		       NULL;
}

/* The blocks of a slot form a chain: each passes on the targets that are not its own. */
static void chain(struct cache *cache, struct cached_block *block, struct cached_block *next)
{
	block->next_in_slot = next;
	cache_patch(cache, block->chain_site,
		    next ? next->start :
			   cache->missed_targets[block->entry == ENTRY_INDIRECT_CALL]);
}

static void set_slot(struct cache *cache, uint64_t *slot, const struct cached_block *first)
{
	__atomic_store_n(slot, first ? (uintptr_t)cache->code + first->start : 0, __ATOMIC_RELEASE);
}

/* Limits a chain's length. Page-aligned targets share few slots, so chains could grow long. */
static void shorten_chain(struct cache *cache, struct cached_block *block)
{
	for (int length = 1; length < MAX_CHAIN_LENGTH && block->next_in_slot; length++)
		block = block->next_in_slot;
	if (!block->next_in_slot)
		return;
	block->next_in_slot->is_in_table = false;
	chain(cache, block, NULL);
}

void cache_add_target(struct cache *cache, struct cached_block *block)
{
	uint64_t *slot = slot_of(cache, block);

	if (block->is_in_table)
		return;
	block->is_in_table = true;
	chain(cache, block, first_in_slot(cache, slot));
	set_slot(cache, slot, block);
	shorten_chain(cache, block);
}

static void remove_target(struct cache *cache, struct cached_block *block)
{
	uint64_t *slot = slot_of(cache, block);
	struct cached_block *before = first_in_slot(cache, slot);

	block->is_in_table = false;
	while (before && before != block && before->next_in_slot != block)
		before = before->next_in_slot;
	if (before && before != block)
		chain(cache, before, block->next_in_slot);
	else
		set_slot(cache, slot, block->next_in_slot);
}

static void hide_block(struct cache *cache, struct cached_block *block)
{
	for (struct exit *exit = block->links; exit; exit = exit->next_link) {
		cache_patch(cache, exit->site, exit->stub);
		exit->is_linked = false;
	}
	block->links = NULL;
	if (block->is_in_table)
		remove_target(cache, block);
	block->is_hidden = true;
}

void cache_drop_block(struct cache *cache, struct cached_block *block)
{
	struct block_list *here = hashmap_find(&cache->by_address, &block->address);
	struct block_list *page =
		hashmap_find(&cache->by_page, &(uint64_t){ page_start(block->address) });
	struct cached_block **link = &here->first;

	while (*link && *link != block)
		link = &(*link)->next_at_address;
	if (!*link)
		return;
	*link = block->next_at_address;
	for (link = &page->first; *link != block;)
		link = &(*link)->next_in_page;
	*link = block->next_in_page;
	hide_block(cache, block);
}

static bool was_made_from(const struct cached_block *block, uint64_t start, uint64_t end,
			  const uint8_t *bytes)
{
	uint64_t from = max_u64(start, block->address);
	uint64_t to = min_u64(end, block->address + block->source_size);

	return bytes && block->source &&
	       !memcmp(block->source + (from - block->address), bytes + (from - start), to - from);
}

/* It spares those that were made from @bytes, unless that is NULL. */
static void for_blocks_in(struct cache *cache, uint64_t start, uint64_t end, const uint8_t *bytes,
			  void (*act)(struct cache *cache, struct cached_block *block))
{
	/* A block's first instruction can reach into the next page. */
	for (uint64_t address = page_start(start - min_u64(start, ISA_MAX_LENGTH)); address < end;
	     address += PAGE_SIZE) {
		const struct block_list *page = hashmap_find(&cache->by_page, &address);

		for (struct cached_block *block = page ? page->first : NULL; block;
		     block = block->next_in_page) {
			if (block->address < end && block->address + block->source_size > start &&
			    !was_made_from(block, start, end, bytes))
				act(cache, block);
		}
	}
}

void cache_hide(struct cache *cache, uint64_t start, uint64_t end)
{
	for_blocks_in(cache, start, end, NULL, hide_block);
}

void cache_drop(struct cache *cache, uint64_t start, uint64_t end)
{
	for_blocks_in(cache, start, end, NULL, cache_drop_block);
}

void cache_drop_different(struct cache *cache, uint64_t start, const uint8_t *bytes, size_t size)
{
	for_blocks_in(cache, start, start + size, bytes, cache_drop_block);
}
