/* Reads the start of a recording: its form and byte order, and a file's events and features. */
#pragma once

#include "util/perfdata/frame.h"

/* Leaves @framer, whose source is open, at the first record. */
MUST_CHECK struct error *
perfdata_read_header(struct framer *framer, struct perfdata_metadata *metadata, bool *features_cut);
