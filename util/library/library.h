/* The inside of libitrace: its handles are the program's own objects under other names. */
#pragma once

#include "itrace/itrace.h"
#include "util/session/count.h"
#include "util/session/stream.h"

struct itrace_recording {
	struct session_options options;
	struct notifier notifier;
	struct session *session;

	struct count_options counting;
	struct itrace_summary summary;
	struct itrace_block *blocks; /* NULL until it is counted */

	struct stream *stream;
	bool stream_has_ended;
	const struct flow_event *pending; /* of the stream's last item */
	size_t pending_count;
	struct itrace_event event;
};

static inline struct itrace_error *export_error(struct error *error)
{
	return (struct itrace_error *)error;
}

/* @region is the one that holds @address, or NULL. */
static inline struct itrace_place export_place(const struct region *region, uint64_t address)
{
	if (!region)
		return (struct itrace_place){ NULL, address };
	return (struct itrace_place){ (struct itrace_image *)region->image,
				      region_offset(region, address) };
}
