/* What a user chose to see, spelt as options again, so that a result can say so. */
#pragma once

#include "util/session/selection.h"

/* Both return NULL if nothing is left out; else the caller frees it. */

/* The part of the recording that was counted. @selection may be NULL. */
char *chosen_part(const struct selection *selection);
/* The rows that are shown. A list may be NULL. */
char *chosen_rows(const char *dsos, const char *symbols, double percent_limit);
