/* AutoFDO's text profile: ranges, single addresses and branches, all by file offset. */
#include "util/output/export/feedback.h"

static const struct feedback_syntax range_syntax = {
	.is_counted = true,
	.between = "-",
	.before_count = ":",
	.as_offsets = true,
};

static const struct feedback_syntax branch_syntax = {
	.is_counted = true,
	.between = "->",
	.before_count = ":",
	.outside = "0",
	.as_offsets = true,
};

struct error *autofdo_write(const struct export_context *export)
{
	CLEANUP(feedback_deinit) struct feedback feedback;

	feedback_init(&feedback, export);
	feedback_write(export, &feedback.ranges, &range_syntax);
	output_string(export->output, "0\n"); /* the ranges say all that addresses could */
	feedback_write(export, &feedback.branches, &branch_syntax);
	return NULL;
}
