/* By block. Samples have no blocks, so there a row is an address. */
#include "util/output/view/rows.h"
#include "util/profile/profile.h"

static bool admits_block(const struct view *view, const struct block *block)
{
	struct row row = { .image = block->image, .offset = block->offset };
	uint32_t length = view_filters_inlined(view) ? block->length : 1;

	for (uint32_t i = 0; i < length;
	     row.offset += view->profile->sizes.items[block->first + i++]) {
		if (view_admits(view, &row))
			return true;
	}
	return false;
}

static void add_blocks(struct view *view)
{
	if (!view_cuts_by_weight(view))
		array_reserve(&view->rows, view->profile->blocks.count);
	array_for_each(block, &view->profile->blocks) {
		uint64_t weight = profile_weigh(view->profile, block->cost);

		if (view_outweighs(view, weight) || !admits_block(view, block))
			continue;
		array_push(&view->rows, (struct row){ .cost = block->cost,
						      .image = block->image,
						      .offset = block->offset,
						      .item = block });
		view_note_weight(view, weight);
	}
}

static struct cell get_count(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(((const struct block *)row->item)->count);
}

static struct cell get_length(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(((const struct block *)row->item)->length);
}

/* A span of 0 means that the trace's clock never ticked in between. */
static struct cell get_revisit(UNUSED const struct view *view, const struct row *row)
{
	const struct block *block = row->item;

	return cell_ratio((double)block->revisit_span,
			  block->revisit_span ? block->revisit_intervals : 0);
}

static const struct view_column count_column = { { "count", "Count", COLUMN_COUNT, 0 },
						 get_count,
						 USE_TRACE };
static const struct view_column length_column = { { "length", "Len", COLUMN_COUNT, 0 },
						  get_length,
						  USE_TRACE };
static const struct view_column revisit_column = { { "revisit_ns", "Revisit", COLUMN_DURATION, 3 },
						   get_revisit,
						   USE_TRACE };

const struct view_type block_view = {
	.add_rows = add_blocks,
	.columns = COLUMNS(&share_column, &cumulative_column, &bar_column, PLACE_KEYS, TIME_COLUMNS,
			   &count_column, &length_column, &instructions_key, &samples_column,
			   PERIOD_COLUMNS, &revisit_column, &file_key, &line_key, &place_column,
			   &source_column, &image_column, PERIOD_KEYS),
};
