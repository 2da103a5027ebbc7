#include "util/analysis/call_filter.h"

#include "util/analysis/lookup.h"

#define MATCHING_HINT "a name must match whole; * matches anything"

void call_filter_deinit(struct call_filter *filter)
{
	array_deinit(&filter->verdicts);
}

/* A call of a library's function goes to its stub, so the stub starts the call. */
static bool is_stub_of(const char *list, const struct function *function)
{
	const char *name = function->symbol ? symbol_name(function->symbol) : "";
	const char *suffix = strstr(name, "@plt");
	AUTO_FREE char *target = suffix ? xstrndup(name, suffix - name) : NULL;

	return target && names_admit_function(list, target);
}

unsigned int call_filter_judge(struct call_filter *filter, const struct function *function)
{
	const struct call_filter_options *options = &filter->options;
	unsigned int verdict = VERDICT_KNOWN;

	if (options->roots && (lookup_admits(options->roots, filter->images, NULL, function) ||
			       is_stub_of(options->roots, function)))
		verdict |= VERDICT_ROOT;
	if (names_admit_image(options->dsos,
			      function->image ? function->image->path : UNKNOWN_NAME) &&
	    lookup_admits(options->symbols, filter->images, options->dsos, function))
		verdict |= VERDICT_ADMITTED;
	*array_reach(&filter->verdicts, function->index) = verdict;
	filter->given |= verdict;
	return verdict;
}

void call_filter_warn(const struct call_filter *filter, const struct notifier *notifier)
{
	const struct call_filter_options *options = &filter->options;

	if (options->roots && !(filter->given & VERDICT_ROOT))
		notify(notifier, "warning: nothing matches --graph-function %s\n" MATCHING_HINT,
		       options->roots);
	else if ((options->dsos || options->symbols) && !(filter->given & VERDICT_ADMITTED))
		notify(notifier, "warning: nothing matches%s%s%s%s\n" MATCHING_HINT,
		       options->dsos ? " --dsos " : "", options->dsos ?: "",
		       options->symbols ? " --symbols " : "", options->symbols ?: "");
}
