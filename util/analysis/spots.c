#include "util/analysis/spots.h"

static void spots_split_block(struct spots *spots, const struct profile *profile,
			      const struct block *block, struct function_table *functions)
{
	uint64_t offset = block->offset;

	for (uint32_t i = block->first; i < block->first + block->length; i++) {
		const struct function *function =
			function_at_offset(functions, block->image, offset);

		if (i == block->first || function != array_last(&spots->list)->function)
			array_push(&spots->list,
				   (struct spot){ function, block->image, offset, .first = i });
		array_last(&spots->list)->weight += profile->weights.items[i];
		array_last(&spots->list)->length++;
		offset += profile->sizes.items[i];
	}
}

static void spots_add_block(struct spots *spots, const struct profile *profile,
			    const struct block *block, struct function_table *functions)
{
	const struct function *function =
		function_at_offset(functions, block->image, block->offset);

	if (function ==
	    function_at_offset(functions, block->image, block_last_offset(profile, block)))
		array_push(&spots->list,
			   (struct spot){ function, block->image, block->offset,
					  block->instructions, block->first, block->length, 0 });
	else
		spots_split_block(spots, profile, block, functions);
}

static int spot_compare(const void *left, const void *right)
{
	const struct spot *a = left;
	const struct spot *b = right;

	if (a->image == b->image)
		return compare_u64(a->offset, b->offset);
	return a->image && b->image ? image_compare(a->image, b->image) : !b->image - !a->image;
}

/* One address is a site for each chain of callers that it was sampled with. */
static void spots_add_samples(struct spots *spots, const struct summary *summary,
			      struct function_table *functions)
{
	size_t kept = 0;

	table_for_each(const struct sample_site, site, &summary->samples->sites) {
		struct image *image = site_image(site, summary->images);

		if (site->samples)
			array_push(&spots->list,
				   (struct spot){ .function = function_at_offset(functions, image,
										 site->key.offset),
						  .image = image,
						  .offset = site->key.offset,
						  .weight = site->samples,
						  .period = site->period });
	}
	array_sort(&spots->list, spot_compare);
	array_for_each(spot, &spots->list) {
		if (kept && !spot_compare(spot, &spots->list.items[kept - 1])) {
			spots->list.items[kept - 1].weight += spot->weight;
			spots->list.items[kept - 1].period += spot->period;
		} else {
			spots->list.items[kept++] = *spot;
		}
	}
	spots->list.count = kept;
}

void spots_init(struct spots *spots, const struct summary *summary, const struct profile *profile,
		struct function_table *functions)
{
	*spots = (struct spots){ 0 };
	if (summary->samples)
		spots_add_samples(spots, summary, functions);
	array_reserve(&spots->list, profile->blocks.count);
	array_for_each(block, &profile->blocks)
		spots_add_block(spots, profile, block, functions);
}

void spots_deinit(struct spots *spots)
{
	array_deinit(&spots->list);
}
