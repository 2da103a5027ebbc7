#include "cmd/top/options.h"

#include "util/analysis/ranking.h"

#define LEAST_PERIOD_NS (50 * NS_PER_MS)
#define LONGEST_PERIOD_NS (60 * NS_PER_SECOND)

enum {
	OPTION_BY = 256,
	OPTION_WEIGHT,
	OPTION_STDIO,
	OPTION_SYSROOT,
};

/* Seconds, as in perf, or a duration with its unit. */
static struct error *take_period(struct top_options *options, const char *text)
{
	const char *end = text;

	if (!scan_fixed_point(&end, NS_PER_SECOND, &options->period_ns) || *end)
		TRY(parse_duration("-d", text, &options->period_ns));
	if (options->period_ns < LEAST_PERIOD_NS || options->period_ns > LONGEST_PERIOD_NS)
		return error_usage("-d: '%s' is not from 50ms to 60s", text);
	return NULL;
}

static struct error *take_display_option(void *context, int option, const char *argument)
{
	static const char *const views[RANKING_VIEWS] = { "function", "block", "dso" };
	struct top_options *options = context;

	switch (option) {
	case OPTION_BY:
		return command_choose("--by", argument, views, ARRAY_SIZE(views), &options->view);
	case OPTION_WEIGHT:
		return command_choose("--weight", argument, weight_names, WEIGHT_TIME,
				      &options->weight);
	case OPTION_STDIO:
		options->plain = true;
		return NULL;
	case 'd':
		return take_period(options, argument);
	default:
		TRY(parse_number("-n", argument, 0, UINT64_MAX, &options->rows));
		options->rows = options->rows ?: UINT64_MAX;
		return NULL;
	}
}

static const struct option recording_names[] = {
	{ "event", required_argument, NULL, 'e' },
	{ "freq", required_argument, NULL, 'F' },
	{ "pid", required_argument, NULL, 'p' },
	{ "tid", required_argument, NULL, 't' },
	{ "cpu", required_argument, NULL, 'C' },
	{ "all-cpus", no_argument, NULL, 'a' },
	{ "sysroot", required_argument, NULL, OPTION_SYSROOT },
	{ 0 },
};

static struct error *take_recording_option(void *context, int option, const char *argument)
{
	struct top_options *options = context;
	const struct option *name = recording_names;

	while (name->val != option)
		name++;
	array_push(&options->recording,
		   xasprintf("--%s%s%s", name->name, argument ? "=" : "", argument ?: ""));
	return NULL;
}

struct error *top_options_init(struct top_options *options, const struct command *command, int argc,
			       char **argv)
{
	static const struct option display_names[] = {
		{ "by", required_argument, NULL, OPTION_BY },
		{ "weight", required_argument, NULL, OPTION_WEIGHT },
		{ "stdio", no_argument, NULL, OPTION_STDIO },
		{ "delay", required_argument, NULL, 'd' },
		{ "rows", required_argument, NULL, 'n' },
		{ 0 },
	};
	const struct option_set sets[] = {
		{ "+d:n:", display_names, take_display_option, options },
		{ "e:F:p:t:C:a", recording_names, take_recording_option, options },
	};

	*options = (struct top_options){ .weight = WEIGHT_DEFAULT, .period_ns = NS_PER_SECOND };
	TRY(command_parse(command, argc, argv, sets, ARRAY_SIZE(sets)));
	options->command = optind < argc ? argv + optind : NULL;
	return NULL;
}

void top_options_deinit(struct top_options *options)
{
	array_for_each(word, &options->recording)
		free(*word);
	array_deinit(&options->recording);
}
