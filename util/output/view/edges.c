/* By edge: a row for each branch and target. Its weight is how often the branch went that way. */
#include "util/output/location.h"
#include "util/output/view/rows.h"

struct branch_way {
	const struct block *block;
	const struct edge *edge; /* NULL for a return, and where no target is known */
	uint64_t taken, not_taken;
};

static void add_way(struct view *view, struct branch_way *way)
{
	view->whole += way->taken + way->not_taken;
	view_add(view, (struct row){ .cost.count = way->taken + way->not_taken,
				     .image = way->block->image,
				     .offset = block_last_offset(view->profile, way->block),
				     .item = way });
}

/* In 32-bit Arm code a call or a return may have a condition too. */
static bool can_fall_through(const struct block *block)
{
	return block->kind == BRANCH_CONDITIONAL || block->mode == ISA_A32 ||
	       block->mode == ISA_T32;
}

/* Fills ways from @way on with those of @block, which has @count edges. Returns the next. */
static struct branch_way *add_branch(struct view *view, struct branch_way *way,
				     const struct block *block, const struct edge *edges,
				     size_t count)
{
	uint64_t runs = block_last_count(view->profile, block);
	/* Any other branch was taken, even where the trace does not say to where. */
	uint64_t taken = can_fall_through(block) ? block->taken : runs;
	struct branch_way rest = { block, NULL, taken, runs - min_u64(runs, taken) };

	for (size_t i = 0; i < count; i++) {
		*way = (struct branch_way){ block, &edges[i], edges[i].count,
					    i ? 0 : rest.not_taken };
		rest.taken -= min_u64(rest.taken, way->taken);
		rest.not_taken = 0;
		add_way(view, way++);
	}
	if (rest.taken || rest.not_taken) {
		*way = rest;
		add_way(view, way++);
	}
	return way;
}

static void add_edges(struct view *view)
{
	struct profile *profile = view->profile;

	profile_find_edges(profile);

	struct branch_way *way = view_keep(
		view, xcalloc(profile->blocks.count + profile->edges.count, sizeof(*way)));
	size_t next = 0;

	view->whole = 0;
	array_for_each(block, &profile->blocks) {
		size_t first = next;

		while (next < profile->edges.count && profile->edges.items[next].from == block)
			next++;
		if (block->kind != BRANCH_NONE)
			way = add_branch(view, way, block,
					 next > first ? &profile->edges.items[first] : NULL,
					 next - first);
	}
}

static const struct branch_way *row_way(const struct row *row)
{
	return row->item;
}

static struct cell get_kind(UNUSED const struct view *view, const struct row *row)
{
	return cell_text(branch_name(row_way(row)->block->kind));
}

static struct cell get_count(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row->cost.count);
}

static struct cell get_taken(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row_way(row)->taken);
}

static struct cell get_not_taken(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row_way(row)->not_taken);
}

static struct cell get_taken_share(const struct view *view, const struct row *row)
{
	return cell_ratio(100 * (double)row_way(row)->taken,
			  block_last_count(view->profile, row_way(row)->block));
}

/* The cell that @column would have in a row at the target. */
static struct cell target_cell(const struct view_column *column, const struct view *view,
			       const struct row *row)
{
	const struct edge *edge = row_way(row)->edge;

	if (!edge)
		return (struct cell){ 0 };
	return column->get(view,
			   &(struct row){ .image = edge->to_image, .offset = edge->to_offset });
}

static struct cell get_target(const struct view *view, const struct row *row)
{
	return target_cell(&place_column, view, row);
}

static struct cell get_target_dso(const struct view *view, const struct row *row)
{
	return target_cell(&dso_key, view, row);
}

static struct cell get_target_address(const struct view *view, const struct row *row)
{
	return target_cell(&address_key, view, row);
}

static struct cell get_target_symbol(const struct view *view, const struct row *row)
{
	return target_cell(&symbol_key, view, row);
}

static struct cell get_target_offset(const struct view *view, const struct row *row)
{
	return target_cell(&offset_key, view, row);
}

static const struct view_column kind_column = { { "kind", "Kind", COLUMN_TEXT, 1 },
						get_kind,
						USE_ALWAYS };
static const struct view_column count_key = { { "count", NULL, COLUMN_COUNT, 0 },
					      get_count,
					      USE_ALWAYS };
static const struct view_column taken_column = { { "taken", "Taken", COLUMN_COUNT, 0 },
						 get_taken,
						 USE_ALWAYS };
static const struct view_column not_taken_column = { { "not_taken", "Not taken", COLUMN_COUNT, 0 },
						     get_not_taken,
						     USE_ALWAYS };
static const struct view_column taken_share_column = {
	{ "taken_share", "Ratio", COLUMN_PERCENT, 0 }, get_taken_share, USE_ALWAYS
};
static const struct view_column target_column = { { NULL, "Target", COLUMN_PLACE, 0 },
						  get_target,
						  USE_ALWAYS };
static const struct view_column target_dso_key = { { "target_dso", NULL, COLUMN_PATH, 0 },
						   get_target_dso,
						   USE_ALWAYS };
static const struct view_column target_address_key = {
	{ "target_address", NULL, COLUMN_ADDRESS, 0 }, get_target_address, USE_ALWAYS
};
static const struct view_column target_symbol_key = { { "target_symbol", NULL, COLUMN_TEXT, 0 },
						      get_target_symbol,
						      USE_ALWAYS };
static const struct view_column target_offset_key = { { "target_offset", NULL, COLUMN_NUMBER, 0 },
						      get_target_offset,
						      USE_ALWAYS };

const struct view_type edge_view = {
	.add_rows = add_edges,
	.columns = COLUMNS(&share_column, PLACE_KEYS, &count_key, &taken_column, &not_taken_column,
			   &taken_share_column, &kind_column, &target_dso_key, &target_address_key,
			   &target_symbol_key, &target_offset_key, &file_key, &line_key,
			   &place_column, &target_column, &image_column),
	.needs_trace = true,
};
