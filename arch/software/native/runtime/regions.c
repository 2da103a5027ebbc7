#include <sys/mman.h>

#include "arch/software/native/runtime/thread.h"

#define ALL_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)

/* The index of the first region that starts at or below @address. */
static size_t search(const struct regions *regions, uint64_t address)
{
	size_t low = 0, high = regions->list.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (regions->list.items[middle].start > address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The highest region that overlaps the range, or NULL. */
static struct code_region *find_overlap(const struct regions *regions, uint64_t start, uint64_t end)
{
	size_t index = search(regions, end - 1);

	return start < end && index < regions->list.count &&
			       regions->list.items[index].end > start ?
		       &regions->list.items[index] :
		       NULL;
}

bool regions_overlap(const struct regions *regions, uint64_t start, uint64_t end)
{
	return find_overlap(regions, start, end);
}

static struct code_region *region_at(const struct regions *regions, uint64_t address)
{
	return find_overlap(regions, address, address + 1);
}

static void insert(struct regions *regions, struct code_region region)
{
	size_t index = search(regions, region.start);

	array_reserve(&regions->list, 1);

	struct code_region *place = regions->list.items + index;

	memmove(place + 1, place, (regions->list.count++ - index) * sizeof(*place));
	*place = region;
}

/* Cuts the region that @address lies inside in two. */
static void split(struct regions *regions, uint64_t address)
{
	struct code_region *lower = region_at(regions, address);

	if (!lower || lower->start == address)
		return;

	struct code_region upper = *lower;

	lower->end = upper.start = address;
	insert(regions, upper);
}

static void remove_range(struct regions *regions, uint64_t start, uint64_t end)
{
	split(regions, start);
	split(regions, end);

	size_t first = search(regions, end - 1), last = first;
	struct code_region *items = regions->list.items;

	while (last < regions->list.count && items[last].start >= start)
		last++;
	memmove(items + first, items + last, (regions->list.count - last) * sizeof(*items));
	regions->list.count -= last - first;
}

/* Whether blocks compare their code before they run. Execute-only code cannot be compared. */
static bool is_checked(const struct regions *regions, const struct code_region *region)
{
	return (region->is_volatile || regions->are_all_volatile ||
		region->protection & PROT_WRITE) &&
	       region->protection & (PROT_READ | PROT_WRITE);
}

static struct code_region take_answer(struct native_thread *thread, struct code_query answer)
{
	if (answer.has_rseq)
		thread->obstacle = RSEQ_OBSTACLE;
	return (struct code_region){ .start = answer.start,
				     .end = answer.end,
				     .origin = answer.origin,
				     .protection = answer.protection,
				     .is_announced = true,
				     .is_volatile = answer.is_volatile };
}

/* Announces the first code in the range that ends after @address. Its end is 0 without any. */
static struct code_region query_code(struct native_thread *thread, uint64_t address, uint64_t start,
				     uint64_t end)
{
	struct message *message = producer_compose(&thread->producer, MESSAGE_QUERY_CODE);

	process_begin_generation(thread);
	message->query = (struct code_query){ .address = address, .start = start, .end = end };
	if (!producer_send(&thread->producer))
		return (struct code_region){ 0 };

	struct code_query answer = message->query;

	if (answer.origin == CODE_ABSENT || answer.start >= answer.end || answer.start < start ||
	    answer.end > end || answer.end <= address)
		return (struct code_region){ 0 };
	watch_list_add(&thread->process->watches, message);
	return take_answer(thread, answer);
}

/* Only a file that was never writable is sure to be as it is on disk. */
static void distrust_file(struct code_region *region)
{
	if (region->origin == CODE_IN_FILE)
		region->origin = CODE_OVER_FILE;
}

/* Gives the address from which the list goes on, or 0. */
static uint64_t take_code_list(struct native_thread *thread, uint64_t address)
{
	struct message *message = producer_compose(&thread->producer, MESSAGE_LIST_CODE);
	struct code_query listed[MAX_LISTED];

	message->query.address = address;
	if (!producer_send(&thread->producer))
		return 0;
	memcpy(listed, message->listed, sizeof(listed));
	for (const struct code_query *next = listed; next < listed + MAX_LISTED && next->end;
	     next++) {
		struct code_region region =
			next->origin == CODE_ABSENT ?
				query_code(thread, next->start, next->start, next->end) :
				take_answer(thread, *next);

		if (region.end)
			insert(&thread->process->regions, region);
	}
	return listed[MAX_LISTED - 1].end;
}

void regions_init(struct native_thread *thread)
{
	saved_code_init(&thread->process->regions.saved);
	for (uint64_t address = 0; (address = take_code_list(thread, address));)
		continue;
}

static void announce_anonymous(struct native_thread *thread, struct code_region *region)
{
	struct message *message = producer_compose(&thread->producer, MESSAGE_MAPPING);

	process_begin_generation(thread);
	message->mapping = (struct mapping_message){ .address = region->start,
						     .size = region->end - region->start };
	message->text[0] = '\0';
	producer_send(&thread->producer);
	region->origin = CODE_GENERATED;
	region->is_announced = true;
}

/* Asks the recorder about code that no mmap described, such as a stack that has grown. */
static void discover_region(struct native_thread *thread, uint64_t address, uint64_t start,
			    uint64_t end)
{
	struct regions *regions = &thread->process->regions;
	struct code_region found = query_code(thread, address, start, end);

	if (!found.end || found.start > address)
		return;
	distrust_file(&found);
	remove_range(regions, found.start, found.end);
	insert(regions, found);
}

struct code_region *regions_find_code(struct native_thread *thread, uint64_t address)
{
	struct regions *regions = &thread->process->regions;
	struct code_region *region = region_at(regions, address);

	if (!region) {
		size_t below = search(regions, address);

		discover_region(thread, address,
				below < regions->list.count ? regions->list.items[below].end : 0,
				below ? regions->list.items[below - 1].start : UINT64_MAX);
		return region_at(regions, address);
	}
	if (!(region->protection & PROT_EXEC))
		return NULL;
	if (region->origin == CODE_ABSENT) {
		discover_region(thread, address, region->start, region->end);
		region = region_at(regions, address);
	}
	if (!region->is_announced)
		announce_anonymous(thread, region);
	return region;
}

/* Lets the saved code of a page start from what a decoder finds in the file. */
static void load_file_page(struct native_thread *thread, uint64_t page)
{
	struct saved_code *saved = &thread->process->regions.saved;

	if (saved_code_covers(saved, page, page + 1))
		return;

	struct message *message = producer_compose(&thread->producer, MESSAGE_READ_FILE);

	message->code = (struct code_message){ .address = page };
	if (producer_send(&thread->producer) && message->code.size == PAGE_SIZE)
		saved_code_assume_page(saved, page, message->text);
}

static bool view_page(struct native_thread *thread, uint64_t page, struct code_window *view,
		      size_t index)
{
	struct code_region *region = regions_find_code(thread, page);

	if (!region || region->origin == CODE_VSYSCALL)
		return false;
	region->has_blocks = true;

	bool is_page_checked = is_checked(&thread->process->regions, region);

	view->is_checked |= is_page_checked;
	view->is_in_file &= region->origin == CODE_IN_FILE && !is_page_checked;
	if (view->is_in_file)
		return true;
	if (region->origin != CODE_GENERATED)
		load_file_page(thread, page);
	/* Another thread may write to the page, and what is saved must be what is translated. */
	return copy_from_program(view->pages[index], page, PAGE_SIZE);
}

bool regions_view(struct native_thread *thread, uint64_t address, struct code_window *view)
{
	view->is_checked = false;
	view->is_in_file = true;
	if (!view_page(thread, page_start(address), view, 0))
		return false;
	view->bytes =
		view->is_in_file ? (const uint8_t *)address : view->pages[0] + address % PAGE_SIZE;
	view->size = PAGE_SIZE - address % PAGE_SIZE;
	return true;
}

bool regions_extend_view(struct native_thread *thread, uint64_t address, struct code_window *view)
{
	bool was_in_file = view->is_in_file;

	if (!view_page(thread, page_start(address) + PAGE_SIZE, view, 1))
		return false;
	if (was_in_file && !view->is_in_file) {
		memcpy(view->pages[0], (const void *)page_start(address), PAGE_SIZE);
		view->bytes = view->pages[0] + address % PAGE_SIZE;
	}
	view->size += PAGE_SIZE;
	return true;
}

static void announce_code(UNUSED struct announcer *announcer, uint64_t address, const void *bytes,
			  size_t size)
{
	struct native_thread *thread = thread_current();
	struct message *message = producer_compose(&thread->producer, MESSAGE_CODE);

	process_begin_generation(thread);
	/* Blocks of older code here must go: were it put back, they would be decoded as this. */
	cache_drop_different(&thread->process->cache, address, bytes, size);
	message->code = (struct code_message){ address, size };
	memcpy(message->text, bytes, size);
	producer_send(&thread->producer);
}

void regions_save_code(struct native_thread *thread, uint64_t address, size_t size,
		       const struct code_window *view)
{
	if (!view->is_in_file)
		saved_code_add_block(&thread->process->regions.saved,
				     (uintptr_t)view->bytes - address, address, address + size,
				     &(struct announcer){ .code = announce_code });
}

/* A thread could stay in a trusted block, or return to one, after its code has changed. */
static void drop_blocks(struct native_thread *thread, struct code_region *region)
{
	if (!region->has_blocks)
		return;
	cache_drop(&thread->process->cache, region->start, region->end);
	if (!is_checked(&thread->process->regions, region))
		process_empty_cache_of_threads(thread);
	region->has_blocks = false;
}

void regions_unmap(struct native_thread *thread, uint64_t start, uint64_t end)
{
	struct regions *regions = &thread->process->regions;

	if (!regions_overlap(regions, start, end))
		return;
	split(regions, start);
	split(regions, end);
	for (struct code_region *region = find_overlap(regions, start, end); region;
	     region = find_overlap(regions, start, region->start)) {
		drop_blocks(thread, region);
		if (region->is_announced)
			saved_code_forget(&regions->saved, region->start, region->end);
	}
	remove_range(regions, start, end);
	watch_list_forget(&thread->process->watches, start, end);
}

void regions_map(struct native_thread *thread, uint64_t start, uint64_t end, int protection,
		 int flags)
{
	bool is_private = (flags & MAP_TYPE) == MAP_PRIVATE, has_file = !(flags & MAP_ANONYMOUS);
	struct code_region region = { 0 };

	regions_unmap(thread, start, end);
	if (!(protection & PROT_EXEC))
		return;
	/* perf wants to know a file before the first branch into it. */
	if (has_file)
		region = query_code(thread, start, start, end);
	if (region.start != start || region.end != end)
		region = (struct code_region){ .start = start,
					       .end = end,
					       .origin = CODE_GENERATED,
					       .protection = protection & ALL_ACCESS,
					       .is_volatile = has_file || !is_private };
	insert(&thread->process->regions, region);
}

static void change_protection(struct native_thread *thread, struct code_region *region,
			      int protection)
{
	const struct regions *regions = &thread->process->regions;
	struct code_region changed = *region;

	if (protection == region->protection)
		return;
	/* A JIT compiler that has changed the protection of its code once will do so again. */
	changed.is_volatile |= region->has_blocks;
	changed.protection = protection;
	if (!is_checked(regions, region) || !is_checked(regions, &changed))
		drop_blocks(thread, region);
	else if (region->has_blocks && !(protection & PROT_EXEC))
		cache_hide(&thread->process->cache, region->start, region->end);
	if ((protection | region->protection) & PROT_WRITE)
		distrust_file(&changed);
	changed.has_blocks = region->has_blocks;
	*region = changed;
}

void regions_protect(struct native_thread *thread, uint64_t start, uint64_t end, int protection)
{
	struct regions *regions = &thread->process->regions;

	protection &= ALL_ACCESS;
	split(regions, start);
	split(regions, end);
	while (start < end) {
		struct code_region *region = find_overlap(regions, start, end);
		struct code_region gap = { .start = region ? region->end : start,
					   .end = end,
					   .origin = CODE_ABSENT,
					   .protection = protection,
					   .is_volatile = true };

		end = region ? region->start : start;
		if (region)
			change_protection(thread, region, protection);
		if (gap.start < gap.end && protection & PROT_EXEC)
			insert(regions, gap);
	}
}

void regions_distrust_all(struct native_thread *thread)
{
	struct regions *regions = &thread->process->regions;

	array_for_each(region, &regions->list) {
		if (!is_checked(regions, region))
			drop_blocks(thread, region);
	}
	regions->are_all_volatile = true;
}
