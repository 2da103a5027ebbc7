/* The unsymbolized profile of llvm-profgen: ranges and branches, by ELF address. */
#include "util/output/export/feedback.h"

static const struct feedback_syntax range_syntax = {
	.is_counted = true,
	.between = "-",
	.before_count = ":",
};

static const struct feedback_syntax branch_syntax = {
	.is_counted = true,
	.between = "->",
	.before_count = ":",
	.outside = "1", /* its own mark for an external address */
};

struct error *llvm_write(const struct export_context *export)
{
	CLEANUP(feedback_deinit) struct feedback feedback;

	feedback_init(&feedback, export);
	feedback_write(export, &feedback.ranges, &range_syntax);
	feedback_write(export, &feedback.branches, &branch_syntax);
	return NULL;
}
