/* By source line. A line that was inlined has a row for each place that it was inlined at. */
#include "util/output/view/rows.h"
#include "util/profile/profile.h"

#define MAX_FRAMES 64

struct line_sums {
	uint64_t hash; /* of the frames */
	struct cost cost;
	uint64_t count;	 /* of its instruction that ran most */
	uint64_t offset; /* the first that has it */
	size_t depth;
	const struct source_frame *frames;
};

/* The block parts of one function. */
struct function_parts {
	const struct function *function;
	uint64_t weight;
	const struct sort_item *first;
	size_t count;
};

struct line_finder {
	struct view *view;
	struct block_parts parts;
	struct hashmap lines; /* of the current function */
};

static uint64_t hash_name(uint64_t hash, const char *name)
{
	const uint64_t words[] = { hash, name ? hash_string(name) : 0 };

	return hash_bytes(words, sizeof(words));
}

static uint64_t hash_frames(const struct source_frame *frames, size_t depth)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < depth; i++) {
		hash = hash_name(hash + frames[i].source.line, frames[i].source.file);
		hash = hash_name(hash, frames[i].function);
	}
	return hash;
}

static void finder_add(struct line_finder *finder, struct image *image, uint64_t offset,
		       struct cost cost)
{
	struct source_frame frames[MAX_FRAMES];
	struct source_line source;
	size_t depth = image && image_line(image, offset, &source) ?
			       image_frames(image, offset, frames, MAX_FRAMES) :
			       0;
	uint64_t hash = hash_frames(frames, depth);
	struct line_sums *line = hashmap_insert(&finder->lines, &hash);

	if (!line->frames) {
		line->offset = offset;
		line->depth = depth;
		line->frames = view_keep(finder->view, xmemdup(frames, depth * sizeof(*frames)));
	}
	cost_add(&line->cost, cost);
	line->count = max_u64(line->count, cost.count);
}

static void finder_add_part(struct line_finder *finder, const struct block_part *part)
{
	const struct profile *profile = finder->view->profile;
	uint64_t offset = part->offset;

	for (size_t i = part->first; i < part->first + part->length; i++) {
		finder_add(finder, part->image, offset,
			   part->length == 1 ? part->cost : profile_instruction_cost(profile, i));
		offset += profile->sizes.items[i];
	}
}

static void finder_add_function(struct line_finder *finder, const struct function_parts *group)
{
	struct row row = { .image = group->function->image, .function = group->function };
	bool is_admitted = view_admits(finder->view, &row);

	/* Debug information is slow to read, and no line is heavier than its function. */
	if (view_outweighs(finder->view, group->weight) ||
	    !(is_admitted || view_filters_inlined(finder->view)))
		return;
	for (size_t i = 0; i < group->count; i++)
		finder_add_part(finder, &finder->parts.list.items[group->first[i].index]);

	size_t count = finder->lines.count;
	const struct line_sums *lines =
		view_keep(finder->view, xmemdup(finder->lines.entries, count * sizeof(*lines)));

	hashmap_deinit(&finder->lines);
	for (size_t i = 0; i < count; i++) {
		if (!is_admitted &&
		    !view_admits(finder->view,
				 &(struct row){ .image = row.image, .offset = lines[i].offset }))
			continue;
		row.cost = lines[i].cost;
		row.offset = lines[i].offset;
		row.item = &lines[i];
		array_push(&finder->view->rows, row);
		view_note_weight(finder->view, row_weight(finder->view, &row));
	}
}

static int group_compare(const void *left, const void *right)
{
	return compare_u64(((const struct function_parts *)right)->weight,
			   ((const struct function_parts *)left)->weight);
}

static int row_compare(const void *left, const void *right)
{
	const struct row *a = left;
	const struct row *b = right;

	return function_compare(a->function, b->function) ?: compare_u64(a->offset, b->offset);
}

static void finder_add_all(struct line_finder *finder)
{
	const struct block_part *parts = finder->parts.list.items;
	size_t count = finder->parts.list.count;
	AUTO_FREE struct sort_item *order = xcalloc(count, sizeof(*order));
	ARRAY(struct function_parts) groups = { 0 };

	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_item){ parts[i].function->index, i };
	sort_items(order, count);
	for (size_t i = 0; i < count; i++) {
		const struct block_part *part = &parts[order[i].index];

		if (!i || order[i].key != order[i - 1].key)
			array_push(&groups, (struct function_parts){ .function = part->function,
								     .first = &order[i] });
		array_last(&groups)->weight += profile_weigh(finder->view->profile, part->cost);
		array_last(&groups)->count++;
	}
	array_sort(&groups, group_compare);
	array_for_each(group, &groups)
		finder_add_function(finder, group);
	array_deinit(&groups);
}

static void add_lines(struct view *view)
{
	struct line_finder finder = { .view = view };

	block_parts_init(&finder.parts, view->profile, &view->profile->functions);
	hashmap_init(&finder.lines, sizeof(uint64_t), sizeof(struct line_sums));
	finder_add_all(&finder);
	array_sort(&view->rows, row_compare);
	block_parts_deinit(&finder.parts);
}

static const struct line_sums *row_line(const struct row *row)
{
	return row->item;
}

static struct cell get_count(UNUSED const struct view *view, const struct row *row)
{
	return row_line(row)->depth ? cell_number(row_line(row)->count) : (struct cell){ 0 };
}

static struct cell get_inner_function(UNUSED const struct view *view, const struct row *row)
{
	return cell_text(row_line(row)->depth ? row_line(row)->frames[0].function : NULL);
}

static struct cell get_frames(UNUSED const struct view *view, const struct row *row)
{
	return (struct cell){ .is_known = true,
			      .frames = row_line(row)->frames,
			      .number = row_line(row)->depth };
}

/* Only what was inlined has more to say than the symbol. */
static struct cell get_inlined(const struct view *view, const struct row *row)
{
	return row_line(row)->depth > 1 ? get_frames(view, row) : (struct cell){ 0 };
}

static const struct view_column count_column = { { "count", "Count", COLUMN_COUNT, 5 },
						 get_count,
						 USE_TRACE };
static const struct view_column function_key = { { "function", NULL, COLUMN_TEXT, 0 },
						 get_inner_function,
						 USE_ALWAYS };
static const struct view_column frames_key = { { "frames", NULL, COLUMN_FRAMES, 0 },
					       get_frames,
					       USE_ALWAYS };
static const struct view_column frames_column = { { NULL, "Inlined", COLUMN_FRAMES, 0 },
						  get_inlined,
						  USE_ALWAYS };

const struct view_type line_view = {
	.add_rows = add_lines,
	.columns = COLUMNS(&share_column, &cumulative_column, &bar_column, &file_key, &line_key,
			   &function_key, &symbol_key, &dso_key, WEIGHT_COLUMNS, &count_column,
			   &frames_key, &line_column, &function_column, &image_column,
			   &frames_column, PERIOD_KEYS),
};
