/* The printers: one for each format, and one that holds back all but the last branches. */
#pragma once

#include "util/base/output.h"
#include "util/output/script/history.h"
#include "util/output/script/options.h"
#include "util/perfdata/tracepoints.h"
#include "util/session/session.h"

/* All of it outlives the printer. */
struct print_context {
	struct output *output;
	const struct script_options *options;
	const struct session *session;
	const struct trace_facts *facts;
	struct tracepoints *tracepoints; /* NULL if the input is not perf.data */
};

/* perf script's lines. */
struct printer *text_printer_create(const struct print_context *context);
/* JSON Lines or CSV. */
struct printer *structured_printer_create(const struct print_context *context);
/* The text of --last, from what last_printer_create() passes on: a paragraph for each thread. */
struct printer *last_text_printer_create(const struct print_context *context);

/*
 * At the end, gives @next the last @count branches of each thread, the gaps among them, and the
 * call stack that @histories has then. A thread's recorded state completes that stack.
 */
struct printer *last_printer_create(struct printer *next, uint64_t count,
				    struct histories *histories, const struct session *session);
