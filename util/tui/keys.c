/* What each key does in the browser. pages.c has the list that the user sees. */
#include <stdio.h>

#include "util/base/units.h"
#include "util/tui/state.h"

/* Changing the profile. */

static bool choices_are_equal(const struct profile_choice *a, const struct profile_choice *b)
{
	return a->tid == b->tid && a->snapshot == b->snapshot && a->weight == b->weight &&
	       a->shows_inlined == b->shows_inlined;
}

/* Returns whether the source could make it. */
static bool browser_choose(struct browser *browser, struct profile_choice choice)
{
	struct profile_source *source = browser->source;

	if (choices_are_equal(&choice, &browser->choice))
		return true;
	browser_announce(browser, "Counting");
	code_pane_forget(&browser->code);
	for (enum view_kind kind = 0; kind < VIEW_KINDS; kind++)
		table_pane_forget(&browser->tables[kind]);

	struct error *error = source->choose(source, &choice);
	bool is_made = !error;

	if (is_made)
		browser->choice = choice;
	browser_tell(browser,
		     error_first(error, code_pane_resume(&browser->code, source->profile)));
	return is_made;
}

static bool browser_take_scope(struct browser *browser, const struct scope *scope)
{
	struct profile_choice choice = browser->choice;

	choice.tid = scope->tid;
	choice.snapshot = scope->snapshot;
	if (!browser_choose(browser, choice))
		return false;
	browser->scope = *scope;
	return true;
}

/* A zoom from a list of images or threads goes on to their functions. */
static void browser_zoom(struct browser *browser, struct scope scope, bool lists_functions)
{
	struct earlier_scope earlier = { browser->scope,
					 lists_functions ? browser->view : VIEW_KINDS };

	if (lists_functions)
		*scope.filter.text = '\0';
	if (!browser_take_scope(browser, &scope))
		return;
	array_push(&browser->earlier, earlier);
	if (lists_functions)
		browser->view = VIEW_FUNCTION;
}

static void browser_zoom_out(struct browser *browser)
{
	if (!browser->earlier.count) {
		browser_tell(browser, error_create("there is nothing to go back to; q quits"));
		return;
	}

	const struct earlier_scope *earlier = array_last(&browser->earlier);

	if (!browser_take_scope(browser, &earlier->scope))
		return;
	if (earlier->view != VIEW_KINDS)
		browser->view = earlier->view;
	browser->earlier.count--;
}

static void browser_switch_weight(struct browser *browser)
{
	struct profile_choice choice = browser->choice;

	do
		choice.weight = (choice.weight + 1) % WEIGHT_KINDS;
	while (choice.weight != browser->choice.weight &&
	       !profile_can_weigh(browser->source->profile, choice.weight));
	if (choice.weight == browser->choice.weight)
		browser_tell(browser, error_create("this recording has no weight but %s",
						   weight_names[choice.weight]));
	else
		browser_choose(browser, choice);
}

static void browser_switch_inlining(struct browser *browser)
{
	struct profile_choice choice = browser->choice;

	choice.shows_inlined = !choice.shows_inlined;
	browser_choose(browser, choice);
}

/* The prompt. */

static struct pager *browser_pager(struct browser *browser)
{
	return browser->page.kind ? &browser->page.pager : &browser->code.pager;
}

static void browser_search(struct browser *browser, bool backwards)
{
	if (!*browser->search)
		browser_tell(browser, error_create("nothing has been searched for; / does that"));
	else if (!pager_find(browser_pager(browser), browser->search, backwards))
		browser_tell(browser, error_create("no line has '%s'", browser->search));
}

static void browser_ask(struct browser *browser, enum prompt_kind prompt)
{
	browser->prompt = prompt;
	*browser->typed = '\0';
	if (prompt == PROMPT_FILTER)
		browser_zoom(browser, browser->scope, false);
}

static struct error *browser_take_limit(struct browser *browser)
{
	double limit = 0;

	if (*browser->typed)
		TRY(parse_percent("the least share", browser->typed, &limit));
	for (enum view_kind kind = 0; kind < VIEW_KINDS; kind++) {
		table_pane_forget(&browser->tables[kind]);
		browser->tables[kind].options.percent_limit = limit;
	}
	return NULL;
}

static void prompt_finish(struct browser *browser, bool is_accepted)
{
	enum prompt_kind prompt = browser->prompt;

	browser->prompt = PROMPT_NONE;
	if (prompt == PROMPT_FILTER) {
		const struct scope *before = &array_last(&browser->earlier)->scope;

		memcpy(browser->scope.filter.text, browser->typed, FILTER_SIZE);
		if (!is_accepted || !strcmp(browser->typed, before->filter.text))
			browser_zoom_out(browser);
	} else if (prompt == PROMPT_LIMIT && is_accepted) {
		browser_tell(browser, browser_take_limit(browser));
	} else if (is_accepted) {
		if (*browser->typed)
			memcpy(browser->search, browser->typed, FILTER_SIZE);
		browser_search(browser, false);
	}
}

/* A filter applies while it is typed. */
static void prompt_obey(struct browser *browser, int key)
{
	char *typed = browser->typed;
	size_t length = strlen(typed);

	if (key == PRESS_ENTER || key == PRESS_ESCAPE || (key == PRESS_BACKSPACE && !length)) {
		prompt_finish(browser, key == PRESS_ENTER);
		return;
	}
	if (key == PRESS_BACKSPACE) {
		while (--length && continues_character(typed[length]))
			;
	} else if (key == PRESS_CONTROL('U')) {
		length = 0;
	} else if (key >= ' ' && key <= UINT8_MAX && length + 1 < FILTER_SIZE) {
		typed[length++] = (char)key;
	} else if (key >= PRESS_UP && browser->prompt == PROMPT_FILTER) {
		scroll_obey(&browser_table(browser)->scroll, key);
		return;
	}
	typed[length] = '\0';
	if (browser->prompt == PROMPT_FILTER)
		memcpy(browser->scope.filter.text, typed, FILTER_SIZE);
}

/* Tables. */

static void browser_show_view(struct browser *browser, enum view_kind view)
{
	code_pane_close(&browser->code);
	browser->view = view;
}

static void browser_switch_view(struct browser *browser, int step)
{
	size_t tab = 0;

	while (browser_tabs[tab] != browser->view)
		tab++;
	browser->view = browser_tabs[(tab + VIEW_KINDS + step) % VIEW_KINDS];
}

static void table_zoom_image(struct browser *browser, const struct row *row, bool lists_functions)
{
	struct scope scope = browser->scope;

	if (scope.filter.image && !lists_functions) {
		scope.filter.image = 0;
	} else if (row && browser->view != VIEW_THREAD) {
		scope.filter.image = image_key(row->image);
		snprintf(scope.image_name, sizeof(scope.image_name), "%s",
			 row->image ? short_path(row->image->path) : UNKNOWN_NAME);
	} else {
		return;
	}
	browser_zoom(browser, scope, lists_functions);
}

static struct error *table_zoom_thread(struct browser *browser, const struct table_pane *table)
{
	struct cell tid = table_pane_cell(table, "tid");
	struct scope scope = browser->scope;

	if (!tid.is_known)
		return error_create("the recording does not say which thread this is");
	scope.tid = (int32_t)tid.number;
	browser_zoom(browser, scope, true);
	return NULL;
}

static struct error *table_enter(struct browser *browser, const struct table_pane *table)
{
	struct profile *profile = browser->source->profile;
	struct row storage;
	const struct row *row = table_pane_row(table, &storage);

	if (!row)
		return NULL;
	if (browser->view == VIEW_THREAD)
		return table_zoom_thread(browser, table);
	if (browser->view == VIEW_DSO) {
		table_zoom_image(browser, row, true);
		return NULL;
	}
	browser_announce(browser, "Reading the code");
	if (table_pane_can_unfold(table))
		return code_pane_show_function(&browser->code, profile, row->function);
	return code_pane_show(&browser->code, profile, row->image, row->offset);
}

static struct error *table_switch_children(struct browser *browser)
{
	static const enum view_kind kinds[] = { VIEW_FUNCTION, VIEW_CALLER };

	if (browser->view != VIEW_FUNCTION && browser->view != VIEW_CALLER)
		return error_create("callees can be added in the views function and caller");
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct table_pane *table = &browser->tables[kinds[i]];

		table_pane_forget(table);
		table->options.children = !table->options.children;
	}
	return NULL;
}

static struct error *table_fold(struct browser *browser, struct table_pane *table, int key)
{
	bool is_open = table_pane_is_unfolded(table);

	if (!table_pane_can_unfold(table) && key == PRESS_RIGHT)
		return table_enter(browser, table);
	if (!table_pane_can_unfold(table))
		return error_create("rows open in the views function, caller and tree");
	if (!table->arcs.view && browser->view != VIEW_TREE)
		browser_announce(browser, "Following the calls");
	if (key == 'E' || key == 'C')
		return table_pane_unfold_all(table, key == 'E' ? UNFOLD_ALL : UNFOLD_NONE);
	if (key == PRESS_RIGHT && is_open)
		scroll_obey(&table->scroll, PRESS_DOWN);
	else if (key == 'c' ? table_pane_shows_callers(table) : is_open)
		table_pane_fold(table);
	else
		return table_pane_unfold(table, key == 'c');
	return NULL;
}

static struct error *table_obey(struct browser *browser, int key)
{
	if (key == '\t' || key == PRESS_BACK_TAB) {
		browser_switch_view(browser, key == '\t' ? 1 : -1);
		return NULL;
	}

	struct table_pane *table = browser_table(browser);
	struct row storage;

	switch (key) {
	case PRESS_ENTER:
	case 'a':
		return table_enter(browser, table);
	case '+':
	case 'e':
	case 'c':
	case 'E':
	case 'C':
	case PRESS_RIGHT:
		return table_fold(browser, table, key);
	case 'x':
		return table_switch_children(browser);
	case '-':
	case PRESS_LEFT:
		table_pane_fold(table);
		break;
	case '<':
	case '>':
	case 's':
	case 'r':
		table_pane_sort(table, key == 'r' ? 0 : key == '<' ? -1 : 1);
		break;
	case 'd':
		table_zoom_image(browser, table_pane_row(table, &storage),
				 browser->view == VIEW_DSO && !browser->scope.filter.image);
		break;
	case '/':
	case 'L':
		browser_ask(browser, key == '/' ? PROMPT_FILTER : PROMPT_LIMIT);
		break;
	case PRESS_ESCAPE:
		browser_zoom_out(browser);
		break;
	case 'q':
		browser->has_quit = true;
		break;
	default:
		scroll_obey(&table->scroll, key);
	}
	return NULL;
}

/* Code and pages. */

static void text_obey(struct browser *browser, int key)
{
	if (key == '/')
		browser_ask(browser, PROMPT_SEARCH);
	else if (key == 'n' || key == 'N')
		browser_search(browser, key == 'N');
	else
		pager_obey(browser_pager(browser), key);
}

static struct error *code_obey(struct browser *browser, int key)
{
	struct code_pane *code = &browser->code;

	switch (key) {
	case PRESS_ENTER:
	case PRESS_RIGHT:
		return code_pane_follow(code);
	case PRESS_ESCAPE:
	case PRESS_LEFT:
		return code_pane_go_back(code);
	case 's':
		code_pane_forget(code);
		code->hides_source = !code->hides_source;
		return code_pane_resume(code, browser->source->profile);
	case 'H':
	case '\t':
	case PRESS_BACK_TAB:
		code_pane_go_to_hot(code, key == 'H' ? 0 : key == '\t' ? 1 : -1);
		break;
	case 'q':
		code_pane_close(code);
		break;
	default:
		text_obey(browser, key);
	}
	return NULL;
}

static enum page_kind page_of_key(int key)
{
	switch (key) {
	case '?':
	case 'h':
	case PRESS_F1:
		return PAGE_KEYS;
	case 'i':
		return PAGE_SUMMARY;
	case 't':
		return PAGE_THREADS;
	case 'S':
		return PAGE_SNAPSHOTS;
	default:
		return PAGE_NONE;
	}
}

static void page_obey(struct browser *browser, int key)
{
	struct profile_choice choice = browser->choice;
	struct scope scope = browser->scope;

	if (key != PRESS_ENTER && key != PRESS_ESCAPE && key != PRESS_LEFT && key != 'q' &&
	    page_of_key(key) != browser->page.kind) {
		text_obey(browser, key);
		return;
	}
	if (key == PRESS_ENTER && browser_page_choose(&browser->page, &choice) &&
	    !choices_are_equal(&choice, &browser->choice)) {
		scope.tid = choice.tid;
		scope.snapshot = choice.snapshot;
		browser_zoom(browser, scope, false);
	}
	browser_page_close(&browser->page);
}

void browser_obey(struct browser *browser, int key)
{
	const struct text_style style = browser_style(browser);

	free(browser->message);
	browser->message = NULL;
	if (key == PRESS_CONTROL('L'))
		screen_take(browser->screen);
	else if (browser->prompt)
		prompt_obey(browser, key);
	else if (browser->page.kind)
		page_obey(browser, key);
	else if (page_of_key(key))
		browser_tell(browser, browser_page_open(&browser->page, page_of_key(key),
							browser->source, &browser->choice, &style));
	else if (key >= '1' && key < '1' + VIEW_KINDS)
		browser_show_view(browser, browser_tabs[key - '1']);
	else if (key == 'w')
		browser_switch_weight(browser);
	else if (key == 'I')
		browser_switch_inlining(browser);
	else
		browser_tell(browser,
			     (browser->code.is_open ? code_obey : table_obey)(browser, key));
}
