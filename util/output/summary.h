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

/* What both forms list. */

#define UNMAPPED_HINT "if you have that code, add it with --image FILE@ADDR"

/* A copy of the profile's uncounted loops in the order of their places, for the caller to free. */
struct uncounted_loop *summary_sorted_loops(const struct profile *profile);
struct location summary_loop_location(const struct profile *profile, struct uncounted_loop loop);
/* Gives @sum, which the caller deinitialises, the reasons for the lost gaps that have one. */
void summary_explain_losses(const struct profile *profile, struct recording *sum);
