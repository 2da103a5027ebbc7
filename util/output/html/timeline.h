/*
 * The page's timeline: the longest calls, and the last ones before each snapshot's trigger.
 *
 * No call is longer than its caller, and none ends later, so a call that is kept has its callers.
 */
#pragma once

#include "util/output/fields.h"
#include "util/profile/profile.h"

/* The member "timeline", or else "no_timeline" with the reason. */
void page_write_timeline(struct fields *fields, struct profile *profile);
