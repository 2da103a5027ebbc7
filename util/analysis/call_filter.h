/* Which calls a listing or a timeline shows: perf's --graph-function, -S, --dsos and --max-stack.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/error.h"
#include "util/profile/function.h"

/* The lists are those of names.h. Zeroed options show everything. */
struct call_filter_options {
	const char *roots; /* --graph-function: these functions, and what they call */
	const char *dsos, *symbols;
	uint64_t max_stack; /* or 0 */
};

/* It remembers its answers, so all its functions must be of one table. */
struct call_filter {
	struct call_filter_options options;
	const struct image_set *images;
	ARRAY(uint8_t) verdicts; /* enum call_verdict, by the function's index */
	unsigned int given;	 /* all verdicts so far */
};

enum call_verdict {
	VERDICT_KNOWN = 1 << 0,
	VERDICT_ROOT = 1 << 1,
	VERDICT_ADMITTED = 1 << 2, /* by --dsos and --symbols */
};

void call_filter_deinit(struct call_filter *filter);
unsigned int call_filter_judge(struct call_filter *filter, const struct function *function);
/* Once everything has been judged: warns of a list that nothing matched. */
void call_filter_warn(const struct call_filter *filter, const struct notifier *notifier);

static inline unsigned int call_filter_verdict(struct call_filter *filter,
					       const struct function *function)
{
	unsigned int verdict = *array_reach(&filter->verdicts, function->index);

	return verdict ?: call_filter_judge(filter, function);
}

static inline bool call_filter_is_set(const struct call_filter_options *options)
{
	return options->roots || options->dsos || options->symbols || options->max_stack;
}
