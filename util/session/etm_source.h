/* CoreSight as a trace source: each stream of a capture becomes a queue. */
#pragma once

#include "util/session/session.h"

/* For perf.data; @info is its AUXTRACE_INFO record. */
MUST_CHECK struct error *etm_source_create(struct session *session,
					   const struct perfdata_record *info,
					   struct trace_source **source);

/* Fills @session from the Arm snapshot directory at @path: its source, queues and code. */
MUST_CHECK struct error *etm_source_load_snapshot(struct session *session, const char *path);
