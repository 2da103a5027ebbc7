#include "util/analysis/diff/blocks.h"

/* ->image is of the first side. Without one, ->offset is the index of a module. */
struct start {
	struct image *image;
	uint64_t offset;
	uint64_t mode;
};

struct cutter {
	struct diff *diff;
	const struct modules *modules;
	struct table starts; /* each has the index of its row */
	/* By the index of an image that ran on both sides: the first side's. Else NULL. */
	struct image **twins[SIDES];
};

struct image_list {
	ARRAY(struct image *) images;
};

static int identity_compare(const void *left, const void *right)
{
	const struct image *const *a = left;
	const struct image *const *b = right;

	return strcmp((*a)->identity, (*b)->identity);
}

static struct image_list images_that_ran(const struct profile *profile)
{
	struct image_list list = { 0 };

	array_for_each(block, &profile->blocks) {
		if (!list.images.count || *array_last(&list.images) != block->image)
			array_push(&list.images, block->image);
	}
	array_sort(&list.images, identity_compare);
	return list;
}

static void cutter_find_twins(struct cutter *cutter)
{
	struct image_list lists[SIDES];

	for (int side = BEFORE; side < SIDES; side++) {
		const struct diff_input *input = &cutter->diff->inputs[side];

		lists[side] = images_that_ran(input->profile);
		cutter->twins[side] = xcalloc(image_set_count(input->profile->images) + 1,
					      sizeof(struct image *));
	}
	for (size_t i = 0, j = 0;
	     i < lists[BEFORE].images.count && j < lists[AFTER].images.count;) {
		struct image *before = lists[BEFORE].images.items[i];
		struct image *after = lists[AFTER].images.items[j];
		int order = identity_compare(&before, &after);

		if (!order) {
			cutter->twins[BEFORE][before->index] = before;
			cutter->twins[AFTER][after->index] = before;
		}
		i += order <= 0;
		j += order >= 0;
	}
	array_deinit(&lists[BEFORE].images);
	array_deinit(&lists[AFTER].images);
}

static struct start cutter_start_of(const struct cutter *cutter, enum diff_side side,
				    const struct block *block)
{
	struct image *twin = cutter->twins[side][block->image->index];

	if (twin)
		return (struct start){ twin, block->offset, block->mode };
	return (struct start){ .offset = modules_find(cutter->modules, block->image) };
}

static void cutter_add_row(struct cutter *cutter, enum diff_side side, const struct block *block)
{
	struct start start = cutter_start_of(cutter, side, block);

	if (table_find(&cutter->starts, &start))
		return;

	struct diff_row row =
		module_row(cutter->modules, modules_find(cutter->modules, block->image));

	if (start.image) {
		row.image = start.image;
		row.offset = start.offset;
		row.symbol = image_symbol_at(block->image, block->offset);
	}
	table_insert(&cutter->starts, &start);
	array_push(&cutter->diff->rows, row);
}

/* @start is one of the table. */
static struct diff_row *cutter_row(const struct cutter *cutter, const struct start *start)
{
	const struct table *starts = &cutter->starts;

	return &cutter->diff->rows.items[table_index(starts, table_find(starts, start))];
}

static void cutter_spread(struct cutter *cutter, enum diff_side side, const struct block *block)
{
	const struct profile *profile = cutter->diff->inputs[side].profile;
	struct start place = cutter_start_of(cutter, side, block);
	struct diff_row *row = cutter_row(cutter, &place);
	uint32_t length = 0;

	if (!place.image) {
		row->weight[side] += block->cost.count;
		return;
	}
	for (size_t i = block->first; i < block->first + block->length; i++) {
		if (table_find(&cutter->starts, &place)) {
			row = cutter_row(cutter, &place);
			row->count[side] += profile->weights.items[i];
			length = 0;
		}
		row->weight[side] += profile->weights.items[i];
		row->length = max_u64(row->length, ++length);
		place.offset += profile->sizes.items[i];
	}
}

static void cutter_visit(struct cutter *cutter,
			 void (*visit)(struct cutter *, enum diff_side, const struct block *))
{
	for (int side = BEFORE; side < SIDES; side++) {
		array_for_each(block, &cutter->diff->inputs[side].profile->blocks)
			visit(cutter, side, block);
	}
}

void diff_add_blocks(struct diff *diff, const struct modules *modules)
{
	struct cutter cutter = { .diff = diff, .modules = modules };

	table_init(&cutter.starts, sizeof(struct start), sizeof(struct start));
	cutter_find_twins(&cutter);
	cutter_visit(&cutter, cutter_add_row);
	cutter_visit(&cutter, cutter_spread);
	table_deinit(&cutter.starts);
	free(cutter.twins[BEFORE]);
	free(cutter.twins[AFTER]);
}
