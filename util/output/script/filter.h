/*
 * A printer that passes on only the lines which --graph-function, --call-at, -S, --dsos and
 * --max-stack leave. Without those options there is none, so they cost nothing.
 *
 * Whether a thread is inside a function of --graph-function is read from a shadow stack of the
 * filter's own, since the text format's call depth follows perf's simpler rules.
 */
#pragma once

#include "util/output/script/line.h"
#include "util/output/script/options.h"

struct line_filter;

/* Finishing its printer finishes @next, and frees the filter. */
struct line_filter *line_filter_create(struct printer *next, const struct script_options *options,
				       const struct image_set *images,
				       const struct recording *recording);
struct printer *line_filter_printer(struct line_filter *filter);

/* Takes any event but a FLOW_NOTICE, before the branch line that is made from it is printed. */
void line_filter_take(struct line_filter *filter, const struct flow_event *event);
void line_filter_warn(const struct line_filter *filter, const struct notifier *notifier);
