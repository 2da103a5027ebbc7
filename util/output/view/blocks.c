/* By block. Samples have no blocks, so there a row is an address. */
#include "util/analysis/spots.h"
#include "util/output/view/rows.h"

static void add_sampled_places(struct view *view)
{
	struct spots spots;

	spots_init(&spots, view->source.summary, view->source.profile, view->source.functions);
	array_for_each(spot, &spots.list)
		view_add(view, (struct row){ .weight = spot->weight,
					     .period = spot->period,
					     .image = spot->image,
					     .offset = spot->offset });
	spots_deinit(&spots);
}

static void add_blocks(struct view *view)
{
	if (view->source.summary->samples)
		add_sampled_places(view);
	array_reserve(&view->rows, view->source.profile->blocks.count);
	array_for_each(block, &view->source.profile->blocks)
		view_add(view, (struct row){ .weight = block->instructions,
					     .image = block->image,
					     .offset = block->offset,
					     .item = block });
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
	.columns = COLUMNS(&share_column, &cumulative_column, &bar_column, PLACE_KEYS,
			   &count_column, &length_column, &instructions_key, &samples_column,
			   PERIOD_COLUMNS, &revisit_column, &file_key, &line_key, &place_column,
			   &source_column, &image_column, PERIOD_KEYS),
};
