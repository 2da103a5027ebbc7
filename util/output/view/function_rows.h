/* What the views share whose rows are whole functions. */
#pragma once

#include "util/output/view/rows.h"

/* For ->finish_rows. Overloads and other functions of one name then show their addresses. */
void mark_namesakes(struct view *view);

extern const struct view_column start_key, namesake_column, unknown_calls_key;
