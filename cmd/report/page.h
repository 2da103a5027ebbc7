#pragma once

#include "cmd/common/input.h"
#include "util/output/view/view.h"

/* @options say which table the page opens with, and filter every table that they suit. */
MUST_CHECK struct error *report_html(struct input *input, const struct view_options *options);
