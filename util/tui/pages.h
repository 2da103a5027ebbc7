/* What the browser shows over its panes: the keys, the report's header, and two menus. */
#pragma once

#include "util/profile/profile.h"
#include "util/tui/browser.h"
#include "util/tui/pager.h"

enum page_kind {
	PAGE_NONE,
	PAGE_KEYS,
	PAGE_SUMMARY,
	PAGE_THREADS,
	PAGE_SNAPSHOTS,
};

/* A zeroed one is closed. */
struct browser_page {
	enum page_kind kind;
	struct pager pager;
	ARRAY(int64_t) choices; /* of a menu, for each line: a tid, or the number of a snapshot */
};

/* A menu opens at what @choice has. It is an error if it would have nothing else. */
MUST_CHECK struct error *browser_page_open(struct browser_page *page, enum page_kind kind,
					   const struct profile_source *source,
					   const struct profile_choice *choice,
					   const struct text_style *style);
void browser_page_close(struct browser_page *page);
/* Changes @choice to the line under a menu's cursor. Returns false if it is no menu. */
bool browser_page_choose(const struct browser_page *page, struct profile_choice *choice);
