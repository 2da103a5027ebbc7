/* A report's header. */
#pragma once

#include "util/output/fields.h"
#include "util/output/style.h"
#include "util/profile/profile.h"

/* A labelled line for each fact. */
void summary_write_text(struct output *output, const struct profile *profile,
			const struct text_style *style);
/* The first members of a document, which is of the view named @view. */
void summary_write_json(struct fields *fields, const struct profile *profile, const char *view);
