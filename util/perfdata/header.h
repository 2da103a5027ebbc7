/* Reads the start of a recording: its form and byte order, and a file's events and features. */
#pragma once

#include "util/base/error.h"
#include "util/perfdata/frame.h"

/* Fills the metadata from the features of a file, and from the records that stand for them. */

/* Whether there is any use in reading its content. */
bool perfdata_feature_is_known(uint64_t feature);
MUST_CHECK struct error *perfdata_take_feature(struct perfdata_metadata *metadata, uint64_t feature,
					       struct cursor content);
/* Takes what an ATTR, FEATURE, EVENT_UPDATE, ID_INDEX, BUILD_ID or TRACING_DATA record says. */
MUST_CHECK struct error *perfdata_take_description(struct perfdata_metadata *metadata,
						   const struct record_frame *frame);

/* Leaves @framer, whose source is open, at the first record. */
MUST_CHECK struct error *
perfdata_read_header(struct framer *framer, struct perfdata_metadata *metadata, bool *features_cut);
