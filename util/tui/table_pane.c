#include "util/tui/table_pane.h"

/* A tree starts with the calls open that have at least this share. */
#define HOT_PERCENT 5
/* Deep in a tree, the lines move to the left by so many levels at a time. */
#define DEPTH_STEP 4
#define MARGIN_WIDTH 2
#define INDENT_WIDTH 2

void table_pane_init(struct table_pane *pane, struct profile_source *source,
		     const struct view_options *options)
{
	*pane = (struct table_pane){ .source = source, .options = *options };
}

static void pane_drop_view(struct table_pane *pane)
{
	view_destroy(pane->view);
	error_destroy(pane->problem);
	array_deinit(&pane->lines);
	pane->view = NULL;
	pane->problem = NULL;
	pane->has_lines = false;
}

void table_pane_deinit(struct table_pane *pane)
{
	pane_drop_view(pane);
	arcs_deinit(&pane->arcs);
	table_order_deinit(&pane->order);
}

static struct cell pane_cell(const struct table_pane *pane, size_t row, const char *key)
{
	const struct report_table *table = view_table(pane->view);

	for (size_t i = 0; i < table->column_count; i++) {
		if (table->columns[i].key && !strcmp(table->columns[i].key, key))
			return table->cell(table, row, i);
	}
	return (struct cell){ 0 };
}

static bool pane_is_tree(const struct table_pane *pane)
{
	return pane->options.kind == VIEW_TREE;
}

/* Past the last row it is 0. */
static uint16_t pane_depth(const struct table_pane *pane, size_t row)
{
	return pane_is_tree(pane) && row < pane->view->rows.count ?
		       pane_cell(pane, row, "depth").number :
		       0;
}

/* It names a row in any profile of one recording, and is not 0. */
static uint64_t pane_row_key(const struct table_pane *pane, size_t index)
{
	const struct row *row = &pane->view->rows.items[index];
	const struct function *function = pane->options.kind == VIEW_DSO ? NULL : row->function;
	const struct symbol *symbol = function ? function->symbol : NULL;
	uint64_t words[] = { image_key(row->image), row->offset, pane_depth(pane, index), 0 };

	if (pane->options.kind == VIEW_THREAD)
		words[3] = pane_cell(pane, index, "tid").number;
	else if (symbol)
		words[3] = function->is_inlined ? hash_string(symbol_name(symbol)) : symbol->start;
	return hash_bytes(words, sizeof(words)) | 1;
}

static const struct table_line *pane_line(const struct table_pane *pane)
{
	return pane->scroll.cursor < pane->lines.count ? &pane->lines.items[pane->scroll.cursor] :
							 NULL;
}

/* The row under the cursor, or the one that its line was opened from. SIZE_MAX without lines. */
static size_t pane_cursor_row(const struct table_pane *pane)
{
	const struct table_line *line = pane_line(pane);

	while (line && line->kind != LINE_ROW)
		line--;
	return line ? line->row : SIZE_MAX;
}

void table_pane_forget(struct table_pane *pane)
{
	/* Who has not moved wants to see the heaviest rows. */
	if (pane_line(pane))
		pane->wanted_row =
			pane->scroll.cursor ? pane_row_key(pane, pane_cursor_row(pane)) : 0;
	pane_drop_view(pane);
	arcs_deinit(&pane->arcs);
	pane->window = (struct table_window){ 0 };
}

static struct error *pane_create_view(struct table_pane *pane, const struct view_options *options,
				      struct view **view)
{
	if (view_call_forms(options))
		TRY(pane->source->find_calls(pane->source, view_call_forms(options)));
	return view_create(pane->source->profile, options, view);
}

/* Callers and callees. */

static struct error *pane_find_arcs(struct table_pane *pane)
{
	const struct view_options options = { .kind = VIEW_CALLER, .children = true };
	struct view *view;

	if (pane->arcs.view || pane_is_tree(pane))
		return NULL;
	TRY(pane_create_view(pane, &options, &view));
	arcs_init(&pane->arcs, view);
	return NULL;
}

static enum arc_end kind_end(enum line_kind kind)
{
	return kind == LINE_CALLER ? ARC_CALLER : ARC_CALLEE;
}

static const struct function *line_function(const struct table_pane *pane,
					    const struct table_line *line)
{
	return line->kind == LINE_ROW ? pane->view->rows.items[line->row].function :
					arcs_function(&pane->arcs, line->row, kind_end(line->kind));
}

static bool line_has_arcs(const struct table_pane *pane, const struct table_line *line,
			  enum line_kind kind)
{
	return line->level < UINT16_MAX &&
	       arcs_first(&pane->arcs, line_function(pane, line), kind_end(kind)) != NO_ARC;
}

/* Lines. */

static void pane_add_arcs(struct table_pane *pane, struct table_line parent, enum line_kind kind)
{
	enum arc_end end = kind_end(kind);

	for (uint32_t arc = arcs_first(&pane->arcs, line_function(pane, &parent), end);
	     arc != NO_ARC; arc = pane->arcs.next[end][arc])
		array_push(&pane->lines, (struct table_line){ arc, parent.level + 1, kind });
}

static void pane_add_nested_rows(struct table_pane *pane, struct table_line parent)
{
	for (size_t row = parent.row + 1; pane_depth(pane, row) > parent.level; row++) {
		if (pane_depth(pane, row) == parent.level + 1)
			array_push(&pane->lines,
				   (struct table_line){ row, parent.level + 1, LINE_ROW });
	}
}

static bool filter_is_set(const struct table_pane *pane)
{
	return *pane->filter.text || (pane->filter.image && pane->options.kind != VIEW_THREAD);
}

static bool pane_admits(const struct table_pane *pane, size_t row, struct buffer *scratch)
{
	const struct row_filter *filter = &pane->filter;

	if (filter->image && pane->options.kind != VIEW_THREAD &&
	    filter->image != image_key(pane->view->rows.items[row].image))
		return false;
	return !*filter->text ||
	       report_table_row_has(view_table(pane->view), row, filter->text, scratch);
}

/* Of a tree, a row that passes brings those that lead to it. Returns the first row that passes. */
static size_t pane_add_filtered(struct table_pane *pane)
{
	CLEANUP(buffer_deinit) struct buffer scratch = { 0 };
	ARRAY(uint32_t) chain = { 0 };
	size_t added = 0, first = SIZE_MAX; /* the levels of the chain that have their lines */

	for (size_t row = 0; row < pane->view->rows.count; row++) {
		uint16_t depth = pane_depth(pane, row);

		*array_reach(&chain, depth) = row;
		added = min_u64(added, depth);
		if (!pane_admits(pane, row, &scratch))
			continue;
		for (; added <= depth; added++)
			array_push(&pane->lines,
				   (struct table_line){ chain.items[added], added, LINE_ROW });
		first = min_u64(first, row);
	}
	array_deinit(&chain);
	return first;
}

/* Of a tree, the rows that lead to @wanted are open too. */
static void pane_add_unfiltered(struct table_pane *pane, size_t wanted)
{
	const struct view *view = pane->view;
	size_t open_depth = 0, wanted_depth = pane_depth(pane, wanted);
	AUTO_FREE size_t *chain = xcalloc(wanted_depth + 1, sizeof(*chain));

	for (size_t row = 0; wanted_depth && row < wanted; row++)
		chain[min_u64(pane_depth(pane, row), wanted_depth)] = row;
	for (size_t row = 0; row < view->rows.count; row++) {
		uint16_t depth = pane_depth(pane, row);
		bool is_hot = 100 * (double)row_rank(view, &view->rows.items[row]) >=
			      HOT_PERCENT * (double)view->whole;

		if (depth > open_depth)
			continue;
		array_push(&pane->lines, (struct table_line){ row, depth, LINE_ROW });
		open_depth = depth + (pane->unfolding == UNFOLD_ALL ||
				      (pane->unfolding == UNFOLD_HOT && is_hot) ||
				      (depth < wanted_depth && chain[depth] == row));
	}
}

static void pane_add_all_callees(struct table_pane *pane)
{
	AUTO_FREE struct table_line *rows = pane->lines.items;
	size_t count = pane->lines.count;

	memset(&pane->lines, 0, sizeof(pane->lines));
	for (size_t i = 0; i < count; i++) {
		array_push(&pane->lines, rows[i]);
		pane_add_arcs(pane, rows[i], LINE_CALLEE);
	}
}

/* The cursor goes to the row @wanted if that has a line, and else to the first that passes. */
static void pane_make_lines(struct table_pane *pane, size_t wanted)
{
	size_t first = 0, cursor = 0;

	pane->lines.count = 0;
	if (filter_is_set(pane))
		first = pane_add_filtered(pane);
	else
		pane_add_unfiltered(pane, wanted);
	if (pane->unfolding == UNFOLD_ALL && pane->arcs.view)
		pane_add_all_callees(pane);
	array_for_each(line, &pane->lines) {
		if (line->kind != LINE_ROW || (line->row != first && line->row != wanted))
			continue;
		cursor = line - pane->lines.items;
		if (line->row == wanted)
			break;
	}
	pane->scroll.count = pane->lines.count;
	scroll_jump(&pane->scroll, cursor);
	pane->has_lines = true;
}

struct error *table_pane_prepare(struct table_pane *pane)
{
	return pane_create_view(pane, &pane->options, &pane->view);
}

/* The column that was sorted by may be missing with another weight. */
static struct error *pane_make_view(struct table_pane *pane)
{
	struct view_options options = pane->options;

	options.sort = pane->order.keys ?: options.sort;

	struct error *error = pane_create_view(pane, &options, &pane->view);

	if (error ? !options.sort : table_order_suits(&pane->order, view_table(pane->view)))
		return error;
	error_destroy(error);
	pane_drop_view(pane);
	table_order_deinit(&pane->order);
	pane->options.sort = NULL;
	return table_pane_prepare(pane);
}

static size_t pane_find_wanted_row(const struct table_pane *pane)
{
	for (size_t row = 0; pane->wanted_row && row < pane->view->rows.count; row++) {
		if (pane_row_key(pane, row) == pane->wanted_row)
			return row;
	}
	return SIZE_MAX;
}

void table_pane_update(struct table_pane *pane, const struct row_filter *filter)
{
	bool has_same_text = !strcmp(filter->text, pane->filter.text);

	if (!pane->view && !pane->problem)
		pane->problem = pane_make_view(pane);
	if (!pane->view)
		pane->scroll.count = 0;
	if (!pane->view ||
	    (pane->has_lines && has_same_text && filter->image == pane->filter.image))
		return;

	size_t wanted = pane->has_lines ? pane_cursor_row(pane) : pane_find_wanted_row(pane);

	pane->filter = *filter;
	pane_make_lines(pane, has_same_text || !*filter->text ? wanted : SIZE_MAX);
}

const struct row *table_pane_row(const struct table_pane *pane, struct row *storage)
{
	const struct table_line *line = pane_line(pane);

	if (!line || line->kind == LINE_ROW)
		return line ? &pane->view->rows.items[line->row] : NULL;
	*storage = (struct row){ .function = line_function(pane, line) };
	storage->image = storage->function->image;
	return storage;
}

struct cell table_pane_cell(const struct table_pane *pane, const char *key)
{
	return pane_line(pane) ? pane_cell(pane, pane_cursor_row(pane), key) : (struct cell){ 0 };
}

void table_pane_sort(struct table_pane *pane, int step)
{
	if (!pane->view)
		return;
	table_order_step(&pane->order, view_table(pane->view), &pane->window, step);
	pane->wanted_row = 0;
	pane_drop_view(pane);
}

/* Folding. */

bool table_pane_can_unfold(const struct table_pane *pane)
{
	return pane->options.kind == VIEW_FUNCTION || pane->options.kind == VIEW_CALLER ||
	       pane_is_tree(pane);
}

/* How many lines were opened from @line, and from those. */
static size_t line_descendants(const struct table_pane *pane, const struct table_line *line)
{
	const struct table_line *end = line + 1;

	while (end < pane->lines.items + pane->lines.count && end->level > line->level)
		end++;
	return end - line - 1;
}

static bool line_is_unfolded(const struct table_pane *pane, const struct table_line *line)
{
	return line != array_last(&pane->lines) && line[1].level > line->level;
}

bool table_pane_is_unfolded(const struct table_pane *pane)
{
	return pane_line(pane) && line_is_unfolded(pane, pane_line(pane));
}

bool table_pane_shows_callers(const struct table_pane *pane)
{
	return table_pane_is_unfolded(pane) && pane_line(pane)[1].kind == LINE_CALLER;
}

/* The calls are followed only when a function is opened, so any may have some. */
static bool line_can_unfold(const struct table_pane *pane, const struct table_line *line)
{
	const struct profile *profile = pane->source->profile;

	if (pane_is_tree(pane))
		return pane_depth(pane, line->row + 1) > line->level;
	if (line->kind != LINE_ROW)
		return line_has_arcs(pane, line, line->kind);
	return table_pane_can_unfold(pane) && profile_has_stacks(profile) &&
	       (!profile->is_sampled || profile->sampling.has_chains);
}

/* Takes the lines after the cursor's descendants out into the result, and drops those. */
static struct table_line *pane_cut_after_cursor(struct table_pane *pane, size_t *count)
{
	size_t start = pane->scroll.cursor + 1 + line_descendants(pane, pane_line(pane));

	*count = pane->lines.count - start;
	pane->lines.count = pane->scroll.cursor + 1;
	return xmemdup(pane->lines.items + start, *count * sizeof(*pane->lines.items));
}

static void pane_add_lines(struct table_pane *pane, const struct table_line *lines, size_t count)
{
	for (size_t i = 0; i < count; i++)
		array_push(&pane->lines, lines[i]);
	pane->scroll.count = pane->lines.count;
}

struct error *table_pane_unfold(struct table_pane *pane, bool wants_callers)
{
	if (!pane_line(pane))
		return NULL;
	TRY(pane_find_arcs(pane));

	const struct table_line line = *pane_line(pane);
	struct scroll *scroll = &pane->scroll;
	enum line_kind kind = wants_callers ? LINE_CALLER : line.kind;

	if (pane_is_tree(pane) && wants_callers)
		return error_create("in the tree, the callers are the rows that lead to a row");
	if (!pane_is_tree(pane) && kind == LINE_ROW)
		kind = line_has_arcs(pane, &line, LINE_CALLEE) ? LINE_CALLEE : LINE_CALLER;
	if (!pane_is_tree(pane) && !line_has_arcs(pane, &line, kind))
		return error_create("no %s of it is known",
				    kind == LINE_CALLER ? "caller" : "callee");

	size_t count;
	AUTO_FREE struct table_line *rest = pane_cut_after_cursor(pane, &count);

	if (pane_is_tree(pane))
		pane_add_nested_rows(pane, line);
	else
		pane_add_arcs(pane, line, kind);
	/* As many of the new lines as fit come into view. */
	if (pane->lines.count > scroll->top + scroll->height)
		scroll->top = pane->lines.count - scroll->height;
	pane_add_lines(pane, rest, count);
	return NULL;
}

void table_pane_fold(struct table_pane *pane)
{
	const struct table_line *line = pane_line(pane);

	if (table_pane_is_unfolded(pane)) {
		size_t count;
		AUTO_FREE struct table_line *rest = pane_cut_after_cursor(pane, &count);

		pane_add_lines(pane, rest, count);
		return;
	}
	while (line && line->level && pane_line(pane)->level >= line->level)
		pane->scroll.cursor--;
}

struct error *table_pane_unfold_all(struct table_pane *pane, enum unfolding unfolding)
{
	if (!pane_line(pane))
		return NULL;
	if (unfolding == UNFOLD_ALL)
		TRY(pane_find_arcs(pane));
	while (unfolding == UNFOLD_NONE && pane_line(pane)->level)
		pane->scroll.cursor--;
	pane->unfolding = unfolding;
	pane_make_lines(pane, pane_cursor_row(pane));
	return NULL;
}

/* Writing. */

/* The rows that are on the screen. */
struct shown_rows {
	const struct report_table *all;
	ARRAY(uint32_t) rows;
};

static struct cell shown_cell(const struct report_table *table, size_t row, size_t column)
{
	const struct shown_rows *shown = table->context;

	return shown->all->cell(shown->all, shown->rows.items[row], column);
}

/* The titles, and the rows among the lines from the top to @end. */
static void pane_write_rows(struct output *output, struct table_pane *pane, size_t end,
			    struct text_style style)
{
	struct shown_rows shown = { .all = view_table(pane->view) };
	struct report_table table = *shown.all;
	size_t least_level = UINT16_MAX;

	for (size_t i = pane->scroll.top; i < end; i++) {
		least_level = min_u64(least_level, pane->lines.items[i].level);
		if (pane->lines.items[i].kind == LINE_ROW)
			array_push(&shown.rows, pane->lines.items[i].row);
	}
	table.row_count = shown.rows.count;
	table.cell = shown_cell;
	table.context = &shown;
	pane->window.marked = pane->options.sort && !pane->order.keys ?
				      SIZE_MAX :
				      table_order_column(&pane->order, &table);
	pane->window.hidden_depth = pane_is_tree(pane) ? least_level - least_level % DEPTH_STEP : 0;

	AUTO_FREE char *deep = xasprintf("From depth %zu", pane->window.hidden_depth);

	for (size_t i = 0; i < table.column_count; i++) {
		/* The sum would count the rows that are left out. */
		if (pane->view->columns[i] == &cumulative_column && filter_is_set(pane))
			table.columns[i].title = NULL;
		if (table.columns[i].type == COLUMN_NESTED && pane->window.hidden_depth)
			table.columns[i].title = deep;
	}
	style.width = max_u64(style.width, MARGIN_WIDTH + 1) - MARGIN_WIDTH;
	report_table_write_window(output, &table, &style, &pane->window);
	array_deinit(&shown.rows);
}

static void pane_write_margin(struct output *output, const struct table_pane *pane,
			      const struct table_line *line, const struct text_style *style)
{
	output_string(output, line == &pane->lines.items[pane->scroll.cursor] ? LINE_CURSOR : "");
	if (line->kind != LINE_ROW)
		output_repeat(output, ' ',
			      min_u64((size_t)INDENT_WIDTH * line->level, style->width / 2));
	if (line_is_unfolded(pane, line))
		output_string(output, "- ");
	else
		output_string(output, line_can_unfold(pane, line) ? "+ " : "  ");
}

static void pane_write_absence(struct output *output, const struct table_pane *pane, size_t width)
{
	if (pane->problem) {
		output_wrapped(output, STYLE_YELLOW, pane->problem->message, width);
		output_wrapped(output, "", pane->problem->hint ?: "", width);
		if (weight_is_timed(pane->source->profile->weight_kind))
			output_wrapped(output, "", "w switches the weight.", width);
	} else {
		output_wrapped(output, STYLE_YELLOW,
			       filter_is_set(pane) ? "No row matches. Esc goes back." : "No rows.",
			       width);
	}
}

void table_pane_write(struct output *output, struct table_pane *pane,
		      const struct text_style *style, size_t height)
{
	if (!pane->lines.count) {
		pane_write_absence(output, pane, style->width);
		return;
	}

	CLEANUP(output_close_memory) struct output rows;
	bool has_titles = height > 1;
	size_t end = scroll_settle(&pane->scroll, height - has_titles);

	output_open_memory(&rows);
	pane_write_rows(&rows, pane, end, *style);

	char *rest = output_text(&rows);
	const char *titles = strsep(&rest, "\n");

	if (has_titles)
		output_printf(output, "%*s%s\n", MARGIN_WIDTH, "", titles);
	for (size_t i = pane->scroll.top; i < end; i++) {
		const struct table_line *line = &pane->lines.items[i];

		pane_write_margin(output, pane, line, style);
		if (line->kind == LINE_ROW)
			output_string(output, strsep(&rest, "\n"));
		else
			arcs_write(output, &pane->arcs, line->row, kind_end(line->kind), style);
		output_char(output, '\n');
	}
}
