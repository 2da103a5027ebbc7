/* What a recording says about itself: its events, its host and how it was made. */
#pragma once

#include "util/perfdata/writer.h"
#include "util/record/plan.h"
#include "util/record/settings.h"

/* A writer that has written the header for @plan, whose events are open, and its recording note. */
struct perfdata_writer *description_start_file(const struct perfdata_destination *destination,
					       const struct record_plan *plan,
					       const struct recorder_settings *settings);
