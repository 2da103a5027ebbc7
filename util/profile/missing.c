#include "util/profile/missing.h"

/* Pages that are closer than this are taken for one body of code. */
#define RANGE_REACH (64 * KIB)

static int page_compare(const void *left, const void *right)
{
	const struct missing_key *a = left;
	const struct missing_key *b = right;

	return compare_u64(a->image, b->image) ?: compare_u64(a->page, b->page);
}

static int missing_image_compare(const void *left, const void *right, void *images)
{
	const struct missing_image *a = left;
	const struct missing_image *b = right;

	if (a->gaps != b->gaps)
		return compare_u64(b->gaps, a->gaps);
	if (a->image == NO_IMAGE || b->image == NO_IMAGE)
		return compare_u64(a->image, b->image);
	return image_compare(image_set_at(images, a->image), image_set_at(images, b->image));
}

/* Keeps @range if it is among the hottest. */
static void missing_image_add(struct missing_image *image, struct missing_range range)
{
	size_t place = image->range_count;

	image->gaps += range.gaps;
	if (!range.last)
		return;
	for (; place && image->ranges[place - 1].gaps < range.gaps; place--) {
		if (place < MAX_MISSING_RANGES)
			image->ranges[place] = image->ranges[place - 1];
	}
	if (place < MAX_MISSING_RANGES)
		image->ranges[place] = range;
	image->range_count = min_u64(image->range_count + 1, MAX_MISSING_RANGES);
}

/* Joins the page at *@next with those that follow it closely, and passes them. */
static struct missing_range take_range(const struct missing_code **next,
				       const struct missing_code *end)
{
	const struct missing_code *start = *next, *page = start + 1;
	struct missing_range range = { start->first, start->last, start->gaps };

	for (; page < end && page->key.image == start->key.image &&
	       page->first - range.last < RANGE_REACH;
	     page++) {
		range.last = page->last;
		range.gaps += page->gaps;
	}
	*next = page;
	return range;
}

struct missing_image *profile_missing_images(const struct profile *profile, size_t *count)
{
	const struct hashmap *table = &profile->counts.missing;
	AUTO_FREE struct missing_code *pages =
		xmemdup(table->entries, table->count * sizeof(*pages));
	struct missing_image *images = xcalloc(table->count, sizeof(*images));

	qsort(pages, table->count, sizeof(*pages), page_compare);
	*count = 0;
	for (const struct missing_code *next = pages, *end = pages + table->count; next < end;) {
		if (!*count || images[*count - 1].image != next->key.image)
			images[(*count)++].image = next->key.image;
		missing_image_add(&images[*count - 1], take_range(&next, end));
	}
	qsort_r(images, *count, sizeof(*images), missing_image_compare, profile->images);
	return images;
}
