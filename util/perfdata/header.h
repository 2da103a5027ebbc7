/* Reads the start of a recording: its form and byte order, and a file's events and features. */
#pragma once

#include "util/base/error.h"
#include "util/perfdata/frame.h"

/* Takes what an ATTR, FEATURE, EVENT_UPDATE, ID_INDEX, BUILD_ID or TRACING_DATA record says. */
MUST_CHECK struct error *perfdata_take_description(struct perfdata_metadata *metadata,
						   const struct record_frame *frame);

/* Leaves @framer, whose source is open, at the first record. */
MUST_CHECK struct error *
perfdata_read_header(struct framer *framer, struct perfdata_metadata *metadata, bool *features_cut);
