/* Intel PT as a format: a queue for each ring, with padding, overlap and losses sorted out. */
#pragma once

#include "util/trace/format.h"

extern const struct trace_format pt_format;

/* Its members that are in dump.c. */
struct error *pt_lister_create(struct packet_sink *sink, const struct perfdata_reader *reader,
			       const struct perfdata_record *info, struct packet_lister **created);
struct error *pt_list_raw(struct packet_sink *sink, const char *path);
