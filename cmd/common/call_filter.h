/* The options with which script and the timeline choose calls. */
#pragma once

#include "cmd/common/command.h"
#include "util/analysis/call_filter.h"

/* --graph-function, -S, -d and --max-stack. */
struct option_set call_filter_option_set(struct call_filter_options *options);
