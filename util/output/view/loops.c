/* By loop. */
#include "util/analysis/loops.h"

#include "util/output/view/rows.h"

static void add_loops(struct view *view)
{
	struct loops loops = { 0 };

	loops_find(&loops, view->profile, &view->profile->functions);
	view_keep(view, loops.list.items);
	array_for_each(loop, &loops.list)
		view_add(view, (struct row){ .cost.count = loop->instructions,
					     .image = loop->head->image,
					     .offset = loop->head->offset,
					     .item = loop });
}

static const struct loop *row_loop(const struct row *row)
{
	return row->item;
}

static struct cell get_entries(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row_loop(row)->entries);
}

static struct cell get_iterations(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row_loop(row)->iterations);
}

static struct cell get_trips(UNUSED const struct view *view, const struct row *row)
{
	return cell_ratio((double)row_loop(row)->iterations, row_loop(row)->entries);
}

static struct cell get_self(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row_loop(row)->self);
}

static struct cell get_depth(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row_loop(row)->depth);
}

static struct cell get_blocks(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row_loop(row)->blocks);
}

static const struct view_column entries_column = { { "entries", "Entries", COLUMN_COUNT, 0 },
						   get_entries,
						   USE_ALWAYS };
static const struct view_column iterations_column = {
	{ "iterations", "Iterations", COLUMN_COUNT, 0 }, get_iterations, USE_ALWAYS
};
static const struct view_column trips_column = { { "mean_trip_count", "Trips", COLUMN_REAL, 0 },
						 get_trips,
						 USE_ALWAYS };
static const struct view_column self_key = { { "self_instructions", NULL, COLUMN_COUNT, 0 },
					     get_self,
					     USE_ALWAYS };
static const struct view_column depth_column = { { "depth", "Depth", COLUMN_NUMBER, 5 },
						 get_depth,
						 USE_ALWAYS };
static const struct view_column blocks_key = { { "blocks", NULL, COLUMN_COUNT, 0 },
					       get_blocks,
					       USE_ALWAYS };

const struct view_type loop_view = {
	.add_rows = add_loops,
	.columns =
		COLUMNS(&share_column, PLACE_KEYS, &instructions_column, &self_key, &entries_column,
			&iterations_column, &trips_column, &depth_column, &blocks_key, &file_key,
			&line_key, &place_column, &source_column, &image_column),
	.needs_trace = true,
};
