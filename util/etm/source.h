/* CoreSight as a format: each stream of a capture becomes a queue. */
#pragma once

#include "util/trace/format.h"

extern const struct trace_format etm_format;

/* Its members that are in dump.c. */
struct error *etm_dump_create(struct packet_sink *sink, const struct perfdata_reader *reader,
			      const struct perfdata_record *info, struct packet_lister **created);
struct error *etm_list_snapshot(struct packet_sink *sink, const char *path);
