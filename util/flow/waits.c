#include "util/flow/waits.h"

static int mark_compare_positions(const void *left, const void *right)
{
	const struct wait_mark *a = left, *b = right;

	return compare_u64(a->recording, b->recording) ?:
		       compare_u64(a->queue, b->queue) ?:
		       compare_u64(a->unit, b->unit)   ?:
							 compare_u64(a->order, b->order);
}

static int wait_compare_ends(const void *left, const void *right)
{
	const struct wait_end *a = left, *b = right;

	return compare_u64(a->recording, b->recording)	 ?:
		       compare_u64(a->thread, b->thread) ?:
							   compare_u64(a->time, b->time);
}

static struct wait_end mark_end(const struct wait_mark *mark)
{
	return (struct wait_end){ mark->recording, mark->thread, mark->time };
}

static int mark_compare_times(const void *left, const void *right)
{
	const struct wait_end a = mark_end(left), b = mark_end(right);

	return wait_compare_ends(&a, &b) ?: mark_compare_positions(left, right);
}

/* The thread may have run in the trace that is missing next to a mark, so that ends no wait. */
static void marks_spread_breaks(struct wait_mark *marks, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct wait_mark *earlier = &marks[i - 1], *later = &marks[i];

		if (earlier->recording != later->recording || earlier->queue != later->queue)
			continue;
		if (earlier->kind == MARK_PAUSE && later->kind == MARK_BREAK)
			earlier->kind = MARK_BREAK;
		else if (earlier->kind == MARK_BREAK && later->kind == MARK_RESUME)
			marks[i++].kind = MARK_BREAK;
	}
}

void waits_join(struct counts *counts, struct joined_waits *joined)
{
	array_sort(&counts->marks, mark_compare_positions);
	marks_spread_breaks(counts->marks.items, counts->marks.count);
	array_sort(&counts->marks, mark_compare_times);
	for (size_t i = 1; i < counts->marks.count; i++) {
		const struct wait_mark *resume = &counts->marks.items[i], *pause = resume - 1;
		uint64_t length = wait_length(pause, resume);

		if (pause->kind != MARK_PAUSE || resume->kind != MARK_RESUME || !length)
			continue;
		counts_find_wait(counts, pause->place)->parts[pause->part] += length;
		array_push(&joined->list, (struct joined_wait){ mark_end(resume), pause->key,
								pause->part, length });
	}
	array_deinit(&counts->marks);
}

void wait_finder_init(struct wait_finder *finder, const struct joined_waits *joined)
{
	*finder = (struct wait_finder){ joined, xcalloc(joined->list.count, sizeof(bool)) };
}

void wait_finder_deinit(struct wait_finder *finder)
{
	free(finder->is_taken);
}

struct elapsed wait_finder_take(struct wait_finder *finder, struct wait_end end)
{
	const struct joined_wait *first = finder->joined->list.items;
	size_t count = finder->joined->list.count;
	const struct joined_wait *wait =
		count ? bsearch(&end, first, count, sizeof(*wait), wait_compare_ends) : NULL;
	struct elapsed elapsed = { 0 };

	if (wait && !finder->is_taken[wait - first]) {
		finder->is_taken[wait - first] = true;
		elapsed.parts[wait->part] = wait->length;
	}
	return elapsed;
}
