#include "util/analysis/latency/passes.h"

enum match {
	MATCH_UNKNOWN,
	MATCH_NO,
	MATCH_YES,
};

static bool function_has_name(const struct function *function, const char *name, const char *file)
{
	/* The cold part of a function is never called. */
	if (!function->symbol || function->is_part)
		return false;
	if (file && strcmp(function->image->path, file) != 0 &&
	    strcmp(basename(function->image->path), basename(file)) != 0)
		return false;

	const struct symbol *symbol = NULL;

	while ((symbol = image_symbol_named(function->image, name, symbol))) {
		if (symbol->start == function->symbol->start)
			return true;
	}
	return false;
}

bool latency_matches(struct latency *latency, const struct frame *frame)
{
	const struct function *function = frame->function;
	uint8_t *match = array_reach(&latency->matches, function->index);

	if (*match == MATCH_UNKNOWN)
		*match = function_has_name(function, latency->name, latency->file) ? MATCH_YES :
										     MATCH_NO;
	if (*match == MATCH_YES && !latency->function)
		latency->function = function;
	return *match == MATCH_YES;
}
