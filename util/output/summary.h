/* A report's header. */
#pragma once

#include "util/output/style.h"
#include "util/profile/profile.h"

/* A labelled line for each fact. */
void summary_write_text(struct output *output, const struct profile *profile,
			const struct text_style *style);
/* Members of a JSON object, each followed by a comma. */
void summary_write_json(struct output *output, const struct profile *profile, const char *view);
