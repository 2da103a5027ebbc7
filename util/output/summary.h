/* A report's header. */
#pragma once

#include "util/analysis/summary.h"
#include "util/output/style.h"

/* A labelled line for each fact. */
void summary_write_text(struct output *output, const struct summary *summary,
			const struct text_style *style);
/* Members of a JSON object, each followed by a comma. */
void summary_write_json(struct output *output, const struct summary *summary, const char *view);
