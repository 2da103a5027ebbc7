/* What a recording says about itself: its machine, command line, events and build ids. */
#pragma once

#include "util/output/fields.h"
#include "util/perfdata/record.h"

/* A line for each of those, which in text starts with #. */
void metadata_write(struct fields *fields, const struct perfdata_metadata *metadata);
