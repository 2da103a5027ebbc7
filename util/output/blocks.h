/* The hot-block histogram. */
#pragma once

#include "util/analysis/profile.h"
#include "util/analysis/summary.h"
#include "util/base/output.h"

/* These write the @limit hottest blocks under the summary. */
void blocks_write_text(struct output *output, const struct summary *summary,
		       const struct profile *profile, size_t limit, bool color);
void blocks_write_json(struct output *output, const struct summary *summary,
		       const struct profile *profile, size_t limit);
