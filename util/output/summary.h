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

/* What the weight of a timed profile is made of, and how far it can be trusted. */
struct time_remarks {
	char *total, *resolution;
	const char *distortion; /* by the trace unit, or NULL */
};

void time_remarks_init(struct time_remarks *remarks, const struct profile *profile);
void time_remarks_deinit(struct time_remarks *remarks);
/* A weight with its unit, as "1,234 instructions" or "1.23 ms". */
ALLOCATOR char *weight_text(const struct profile *profile, uint64_t weight);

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
