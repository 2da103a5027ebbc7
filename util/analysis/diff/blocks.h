/*
 * Blocks can be compared only within one build. Even there each trace cuts its own, at the branch
 * targets that it saw, so both sides are cut again wherever either has a block start.
 */
#pragma once

#include "util/analysis/diff/modules.h"

/* Adds the rows of @diff. */
void diff_add_blocks(struct diff *diff, const struct modules *modules);
