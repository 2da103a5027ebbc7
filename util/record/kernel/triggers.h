/*
 * The triggers that the kernel detects: tracepoints, and functions that are entered or take long.
 *
 * They have events and small rings of their own, whose records stay out of the recording. So
 * they work beside any source. Beside a software unit only tracepoints are taken, since the
 * kernel does not see the functions of a translated program.
 */
#pragma once

#include "util/record/source.h"

struct kernel_triggers;

/*
 * Once the workload is forked. Gives NULL, and no error, if none of the triggers is for it. The
 * other functions take that NULL too.
 */
MUST_CHECK struct error *kernel_triggers_open(const struct record_plan *plan,
					      struct kernel_triggers **triggers);
void kernel_triggers_close(struct kernel_triggers *triggers);

/* Gives @sink a note for each uprobe, since those change the flow that is traced. */
void kernel_triggers_describe(const struct kernel_triggers *triggers, struct source_sink *sink);

/* Wakes poll() when there is something to read. That may not last: read after every wait. */
int kernel_triggers_fd(const struct kernel_triggers *triggers);
/* Gives @sink the hits since the last call, oldest first. */
MUST_CHECK struct error *kernel_triggers_read(struct kernel_triggers *triggers,
					      struct source_sink *sink);
