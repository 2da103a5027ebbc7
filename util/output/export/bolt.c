/* BOLT's pre-aggregated profile: "B FROM TO COUNT MISPREDICTIONS" and "F START END COUNT". */
#include "util/output/export/feedback.h"

static const struct feedback_syntax branch_syntax = {
	.before = "B ",
	.between = " ",
	.before_count = " ",
	.after = " 0",
	.outside = "X:0",
};

static const struct feedback_syntax range_syntax = {
	.before = "F ",
	.between = " ",
	.before_count = " ",
};

struct error *bolt_write(const struct export_context *export)
{
	CLEANUP(feedback_deinit) struct feedback feedback;

	feedback_init(&feedback, export);
	feedback_write(export, &feedback.branches, &branch_syntax);
	feedback_write(export, &feedback.ranges, &range_syntax);
	return NULL;
}
