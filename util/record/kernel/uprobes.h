/*
 * Uprobes, defined through tracefs, where each becomes a tracepoint.
 *
 * The uprobe PMU would need no definition, but its events cannot be inherited: the kernel reads
 * the file's name again at each fork, from the memory of the task that forks.
 */
#pragma once

#include "util/base/buffer.h"
#include "util/record/kernel/sysfs.h"

/* A zeroed one has no definitions. */
struct uprobes {
	char *tracefs;
	struct name_list defined;
	struct buffer notes; /* that tell decoders where the probes are */
};

/* Fails, with the cure, if this user cannot define any. */
MUST_CHECK struct error *uprobes_init(struct uprobes *uprobes, const char *root);
/* Removes the definitions, whose events must have been closed. */
void uprobes_deinit(struct uprobes *uprobes);

/*
 * A probe of the function at @offset in @file, on entry or on return. Gives its tracepoint's id.
 * The first also removes the definitions that killed recorders have left.
 */
MUST_CHECK struct error *uprobes_define(struct uprobes *uprobes, const char *file, uint64_t offset,
					bool on_return, uint64_t *id);
