/* A report's header. */
#pragma once

#include "util/output/fields.h"
#include "util/output/style.h"
#include "util/profile/profile.h"
#include "util/session/selection.h"

/* A labelled line for each fact. */
void summary_write_text(struct output *output, const struct profile *profile,
			const struct text_style *style);
/* The first members of a document, which is of the view named @view. */
void summary_write_json(struct fields *fields, const struct profile *profile, const char *view);

/* What a user chose to see, spelt as options again, so that a result can say so. */

/* Both return NULL if nothing is left out; else the caller frees it. */

/* The part of the recording that was counted. @selection may be NULL. */
char *chosen_part(const struct selection *selection);
/* The rows that are shown. A list may be NULL. */
char *chosen_rows(const char *dsos, const char *symbols, double percent_limit);

/* What became of the command, as "ended with status 139 (SIGSEGV)". */
ALLOCATOR char *command_fate(const struct recording *recording);
void fields_exit_status(struct fields *fields, const struct recording *recording);
