/* Intel PT in a session: a queue for each ring, with padding, overlap and losses sorted out. */
#pragma once

#include "util/session/session.h"

/* @info is the AUXTRACE_INFO record. */
MUST_CHECK struct error *pt_source_create(struct session *session,
					  const struct perfdata_record *info,
					  struct trace_source **created);
/* For a file of nothing but PT. */
struct trace_source *pt_source_create_raw(struct session *session);
