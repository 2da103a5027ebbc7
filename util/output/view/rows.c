#include "util/output/view/rows.h"

#include "util/base/heap.h"
#include "util/output/location.h"

static const struct symbol *row_symbol(const struct row *row)
{
	if (row->function)
		return row->function->symbol;
	return row->image ? image_symbol_at(row->image, row->offset) : NULL;
}

static bool view_admits_inlined(const struct view *view, const struct row *row)
{
	if (row->function || !view_filters_inlined(view))
		return false;

	const struct inlined_call *call = image_inlined_at(row->image, row->offset);

	while (call && !symbol_filter_admits(&view->symbols, &call->function->symbol))
		call = call->outer;
	return call;
}

bool view_admits(const struct view *view, const struct row *row)
{
	const struct view_options *options = &view->options;

	return names_admit_image(options->dsos, row->image ? row->image->path : UNKNOWN_NAME) &&
	       (!options->symbols || symbol_filter_admits(&view->symbols, row_symbol(row)) ||
		view_admits_inlined(view, row));
}

void view_add(struct view *view, struct row row)
{
	if (view_admits(view, &row))
		array_push(&view->rows, row);
}

static bool is_lighter(uint64_t a, uint64_t b)
{
	return a < b;
}

void view_note_weight(struct view *view, uint64_t weight)
{
	if (!view_cuts_by_weight(view))
		return;
	heap_push(&view->weights, weight, is_lighter);
	if (view->weights.count > view->options.row_limit)
		(void)heap_pop(&view->weights, is_lighter);
}

void *view_keep(struct view *view, void *memory)
{
	array_push(&view->memory, memory);
	return memory;
}

uint64_t row_rank(const struct view *view, const struct row *row)
{
	return profile_weigh(view->profile, view->options.children ? *row->inclusive : row->cost);
}

struct cell cell_function(const struct function *function)
{
	return cell_text(function && function->symbol ? symbol_name(function->symbol) :
							UNKNOWN_NAME);
}

static struct cell get_share(const struct view *view, const struct row *row)
{
	return cell_ratio(100 * (double)row_weight(view, row), view->whole);
}

static struct cell get_cumulative(const struct view *view, const struct row *row)
{
	return cell_ratio(100 * (double)row->cumulative, view->whole);
}

static struct cell get_bar(const struct view *view, const struct row *row)
{
	return cell_ratio((double)row_rank(view, row), view->heaviest);
}

static struct cell get_cost_count(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row->cost.count);
}

static struct cell get_children(const struct view *view, const struct row *row)
{
	return cell_number(row_rank(view, row));
}

static struct cell get_children_share(const struct view *view, const struct row *row)
{
	return cell_ratio(100 * (double)row_rank(view, row), view->whole);
}

static struct cell get_period(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row->cost.period);
}

static struct cell get_period_share(const struct view *view, const struct row *row)
{
	return cell_ratio(100 * (double)row->cost.period, view->profile->total.period);
}

static struct cell get_inclusive_period(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row->inclusive->period);
}

static struct cell get_inclusive_period_share(const struct view *view, const struct row *row)
{
	return cell_ratio(100 * (double)row->inclusive->period, view->profile->total.period);
}

static struct cell get_place(UNUSED const struct view *view, const struct row *row)
{
	return cell_location(image_locate(row->image, row->offset));
}

static struct cell get_function(UNUSED const struct view *view, const struct row *row)
{
	return cell_function(row->function);
}

static struct cell get_dso(UNUSED const struct view *view, const struct row *row)
{
	return cell_text(row->image ? row->image->path : NULL);
}

static struct cell get_image(UNUSED const struct view *view, const struct row *row)
{
	return cell_text(row->image ? row->image->path : UNKNOWN_NAME);
}

static struct cell get_address(UNUSED const struct view *view, const struct row *row)
{
	return cell_number(row->image ? image_address(row->image, row->offset) : row->offset);
}

static struct cell get_symbol(UNUSED const struct view *view, const struct row *row)
{
	return cell_text(symbol_own_name(row_symbol(row)));
}

static struct cell get_offset(UNUSED const struct view *view, const struct row *row)
{
	const struct symbol *symbol = row_symbol(row);

	return symbol_own_name(symbol) ? cell_number(row->offset - symbol->start) :
					 (struct cell){ 0 };
}

/* It has the file as its text and the line as its number, so it serves three columns. */
static struct cell get_source(UNUSED const struct view *view, const struct row *row)
{
	struct source_line source;

	if (!row->image || !image_line(row->image, row->offset, &source))
		return (struct cell){ 0 };
	return (struct cell){ .is_known = true, .text = source.file, .number = source.line };
}

const struct view_column share_column = { { "share", "Share", COLUMN_PERCENT, 0 },
					  get_share,
					  USE_ALWAYS };
const struct view_column cumulative_column = { { "cumulative", "Cumul.", COLUMN_PERCENT, 2 },
					       get_cumulative,
					       USE_SELF };
const struct view_column bar_column = { { NULL, "", COLUMN_BAR, 1 }, get_bar, USE_ALWAYS };
const struct view_column instructions_column = {
	{ "instructions", "Instructions", COLUMN_COUNT, 0 }, get_cost_count, USE_TRACE | USE_UNTIMED
};
const struct view_column timed_instructions_column = {
	{ "instructions", "Instructions", COLUMN_COUNT, 4 }, get_cost_count, USE_TIMED
};
const struct view_column children_key = { { "inclusive", NULL, COLUMN_COUNT, 0 },
					  get_children,
					  USE_CHILDREN | USE_TIME };
const struct view_column instructions_key = { { "instructions", NULL, COLUMN_COUNT, 0 },
					      get_cost_count,
					      USE_TRACE };
const struct view_column samples_column = { { "samples", "Samples", COLUMN_COUNT, 0 },
					    get_cost_count,
					    USE_SAMPLES };
const struct view_column children_share_column = {
	{ "inclusive_share", "Children", COLUMN_PERCENT, 0 }, get_children_share, USE_CHILDREN
};
const struct view_column children_column = { { "inclusive", "Inclusive", COLUMN_COUNT, 3 },
					     get_children,
					     USE_CHILDREN | USE_COUNTED };
const struct view_column by_period_column = { { NULL, "By period", COLUMN_PERCENT, 0 },
					      get_period_share,
					      USE_PERIODS | USE_SELF };
const struct view_column children_by_period_column = { { NULL, "Incl. by period", COLUMN_PERCENT,
							 0 },
						       get_inclusive_period_share,
						       USE_PERIODS | USE_CHILDREN };
const struct view_column period_key = { { "period", NULL, COLUMN_COUNT, 0 },
					get_period,
					USE_SAMPLES };
const struct view_column period_share_key = { { "period_share", NULL, COLUMN_PERCENT, 0 },
					      get_period_share,
					      USE_SAMPLES };
const struct view_column inclusive_period_key = { { "inclusive_period", NULL, COLUMN_COUNT, 0 },
						  get_inclusive_period,
						  USE_SAMPLES | USE_CHILDREN };
const struct view_column inclusive_period_share_key = { { "inclusive_period_share", NULL,
							  COLUMN_PERCENT, 0 },
							get_inclusive_period_share,
							USE_SAMPLES | USE_CHILDREN };
const struct view_column place_column = { { NULL, "Place", COLUMN_PLACE, 0 },
					  get_place,
					  USE_ALWAYS };
const struct view_column function_column = { { NULL, "Function", COLUMN_TEXT, 0 },
					     get_function,
					     USE_ALWAYS };
const struct view_column source_column = { { NULL, "Source", COLUMN_SOURCE, 4 },
					   get_source,
					   USE_ALWAYS };
const struct view_column line_column = { { NULL, "Line", COLUMN_SOURCE, 0 },
					 get_source,
					 USE_ALWAYS };
const struct view_column image_column = { { NULL, "Image", COLUMN_PATH, 0 },
					  get_image,
					  USE_ALWAYS };
const struct view_column dso_key = { { "dso", NULL, COLUMN_PATH, 0 }, get_dso, USE_ALWAYS };
const struct view_column address_key = { { "address", NULL, COLUMN_ADDRESS, 0 },
					 get_address,
					 USE_ALWAYS };
const struct view_column symbol_key = { { "symbol", NULL, COLUMN_TEXT, 0 },
					get_symbol,
					USE_ALWAYS };
const struct view_column offset_key = { { "offset", NULL, COLUMN_NUMBER, 0 },
					get_offset,
					USE_ALWAYS };
const struct view_column file_key = { { "file", NULL, COLUMN_PATH, 0 }, get_source, USE_ALWAYS };
const struct view_column line_key = { { "line", NULL, COLUMN_NUMBER, 0 }, get_source, USE_ALWAYS };
