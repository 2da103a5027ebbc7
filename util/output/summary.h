/* A report's header. */
#pragma once

#include "util/analysis/summary.h"
#include "util/base/output.h"

/* A labelled line for each fact. */
void summary_write_text(struct output *output, const struct summary *summary, bool color);
/* Members of a JSON object, each followed by a comma. */
void summary_write_json(struct output *output, const struct summary *summary, const char *view);
