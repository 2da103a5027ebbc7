/* The report as a page: all views at once, with a flame graph and annotated code. */
#pragma once

#include "cmd/common/counted.h"

/* Writes to stdout. @options say which table the page opens with, and filter every table that they
 * suit. */
MUST_CHECK struct error *report_html(struct counted *counted, const struct view_options *options);
