#include "util/tui/pages.h"

#include "util/output/summary.h"
#include "util/output/view/rows.h"

#define HEADING(text) STYLE_BOLD text STYLE_PLAIN "\n"
#define KEY(keys, text) "  " STYLE_CYAN keys STYLE_PLAIN text "\n"

/* clang-format off */
static const char keys_text[] =
	HEADING("Everywhere")
	KEY("Up Down j k       ", "move; also PgUp PgDn Space, and Home End g G")
	KEY("Esc               ", "go back one step")
	KEY("t  S              ", "choose a thread; a snapshot")
	KEY("w                 ", "rank by the next weight that the recording has")
	KEY("I                 ", "show inlined functions as functions, or not")
	KEY("i                 ", "what was recorded, and what is missing")
	KEY("? h F1            ", "these keys")
	KEY("q                 ", "back to the table; there, quit. Ctrl-C always quits")
	HEADING("In a table")
	KEY("Tab Shift-Tab 1-9 ", "switch the view")
	KEY("Enter a           ", "show the code; Enter on an image or thread zooms into it")
	KEY("+ e Right Left    ", "open or close a function's callees, or a part of the tree")
	KEY("c                 ", "open or close its callers")
	KEY("E  C              ", "open all; close all")
	KEY("/                 ", "show only the rows with this text in a name")
	KEY("d                 ", "zoom into the row's image, or out again")
	KEY("< > s  r          ", "sort by another column; reverse the order")
	KEY("x                 ", "add what the callees ran (--children), or not")
	KEY("L                 ", "hide the rows below a share")
	HEADING("In the code")
	KEY("Enter Right       ", "follow the branch or call; Esc, Left and a return go back")
	KEY("H  Tab Shift-Tab  ", "go to the hottest code; the next colder, or hotter")
	KEY("/  n N            ", "search; find the next, or the previous")
	KEY("s                 ", "show the source, or not")
	KEY("< >               ", "scroll sideways");
/* clang-format on */

void browser_page_close(struct browser_page *page)
{
	pager_deinit(&page->pager);
	array_deinit(&page->choices);
	page->kind = PAGE_NONE;
}

/* A menu has the titles of @table, a line for @all, and the table's rows. */
static void write_menu(struct output *output, const struct report_table *table, const char *all,
		       const struct text_style *style)
{
	CLEANUP(output_close_memory) struct output text;

	output_open_memory(&text);
	report_table_write_text(&text, table, style);

	char *rows = output_text(&text);
	const char *titles = strsep(&rows, "\n");

	output_printf(output, "%s\n%s\n%s", titles, all, rows);
}

static struct error *write_threads(struct output *output, struct browser_page *page,
				   struct profile *whole, const struct text_style *style)
{
	struct view *view;

	TRY(view_create(whole, &(struct view_options){ .kind = VIEW_THREAD }, &view));
	array_push(&page->choices, ALL_THREADS);
	array_for_each(row, &view->rows)
		array_push(&page->choices, ((const struct thread_count *)row->item)->key.tid);
	write_menu(output, view_table(view), "all threads", style);
	view_destroy(view);
	return NULL;
}

enum snapshot_column {
	SNAPSHOT_NUMBER,
	SNAPSHOT_BYTES,
	SNAPSHOT_TIME,
	SNAPSHOT_REASON,
	SNAPSHOT_COLUMNS,
};

static struct cell snapshot_cell(const struct report_table *table, size_t row, size_t column)
{
	const struct snapshot_facts *first = table->context, *snapshot = first + row;

	switch (column) {
	case SNAPSHOT_NUMBER:
		return cell_number(snapshot->number);
	case SNAPSHOT_BYTES:
		return cell_number(snapshot->bytes);
	case SNAPSHOT_TIME:
		return row && first->time && snapshot->time >= first->time ?
			       cell_real((double)(snapshot->time - first->time)) :
			       (struct cell){ 0 };
	default:
		return cell_text(snapshot->reason);
	}
}

static struct error *write_snapshots(struct output *output, struct browser_page *page,
				     const struct recording *recording,
				     const struct text_style *style)
{
	const struct report_table table = {
		.columns = {
			[SNAPSHOT_NUMBER] = { NULL, "Snapshot", COLUMN_NUMBER, 0 },
			[SNAPSHOT_BYTES] = { NULL, "Bytes", COLUMN_COUNT, 2 },
			[SNAPSHOT_TIME] = { NULL, "After the first", COLUMN_DURATION, 1 },
			[SNAPSHOT_REASON] = { NULL, "Taken on", COLUMN_TEXT, 0 },
		},
		.column_count = SNAPSHOT_COLUMNS,
		.row_count = recording->snapshots.count,
		.cell = snapshot_cell,
		.context = recording->snapshots.items,
	};

	if (recording->mode != RECORDING_SNAPSHOT || !table.row_count)
		return error_create(
			"this recording has no snapshots; 'itrace record -S' takes them");
	array_push(&page->choices, 0);
	array_for_each(snapshot, &recording->snapshots)
		array_push(&page->choices, snapshot->number);
	write_menu(output, &table, "all snapshots", style);
	return NULL;
}

struct error *browser_page_open(struct browser_page *page, enum page_kind kind,
				const struct profile_source *source,
				const struct profile_choice *choice, const struct text_style *style)
{
	CLEANUP(output_close_memory) struct output text;
	int64_t chosen = kind == PAGE_THREADS ? choice->tid : (int64_t)choice->snapshot;

	browser_page_close(page);
	output_open_memory(&text);
	if (kind == PAGE_THREADS)
		TRY(write_threads(&text, page, source->whole, style));
	else if (kind == PAGE_SNAPSHOTS)
		TRY(write_snapshots(&text, page, source->whole->recording, style));
	else if (kind == PAGE_SUMMARY)
		summary_write_text(&text, source->profile, style);
	else
		output_string(&text, keys_text);
	page->kind = kind;
	pager_init(&page->pager, output_text(&text), page->choices.count ? 1 : 0);
	for (size_t i = page->choices.count; i--;) {
		if (page->choices.items[i] == chosen)
			scroll_jump(&page->pager.scroll, i);
	}
	return NULL;
}

bool browser_page_choose(const struct browser_page *page, struct profile_choice *choice)
{
	if (!page->choices.count)
		return false;

	int64_t chosen = page->choices.items[page->pager.scroll.cursor];

	if (page->kind == PAGE_THREADS)
		choice->tid = (int32_t)chosen;
	else
		choice->snapshot = chosen;
	return true;
}
