/* The browser's state, which its keys change (keys.c) and its frames show (browser.c). */
#pragma once

#include "util/tui/code_pane.h"
#include "util/tui/pages.h"
#include "util/tui/table_pane.h"

/* What the user has zoomed into. */
struct scope {
	struct row_filter filter;
	char image_name[FILTER_SIZE]; /* of the filter's */
	int32_t tid;
	uint32_t snapshot;
};

/* What Esc goes back to. */
struct earlier_scope {
	struct scope scope;
	enum view_kind view; /* VIEW_KINDS if the zoom did not switch it */
};

enum prompt_kind {
	PROMPT_NONE,
	PROMPT_FILTER,
	PROMPT_SEARCH,
	PROMPT_LIMIT,
};

/* The views in the order of their tabs. */
extern const enum view_kind browser_tabs[VIEW_KINDS];

struct browser {
	struct screen *screen;
	struct profile_source *source;
	struct profile_choice choice; /* that the source has made */
	struct scope scope;
	ARRAY(struct earlier_scope) earlier;

	/* An open page covers open code, which covers the table of ->view. */
	struct browser_page page;
	struct code_pane code;
	struct table_pane tables[VIEW_KINDS];
	enum view_kind view;

	enum prompt_kind prompt;
	char typed[FILTER_SIZE];
	char search[FILTER_SIZE]; /* the last in code or a page */
	char *message;		  /* until the next key, or NULL */
	struct output picture;	  /* the last frame without its footer */
	bool has_quit;
};

/* Its ->view, brought up to date. */
struct table_pane *browser_table(struct browser *browser);
struct text_style browser_style(const struct browser *browser);
/* Shows @error, which may be NULL, and frees it. */
void browser_tell(struct browser *browser, struct error *error);
/* Shows @activity at once, before work that may take long. */
void browser_announce(struct browser *browser, const char *activity);

void browser_obey(struct browser *browser, int key);
