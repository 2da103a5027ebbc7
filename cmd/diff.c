#include "util/output/diff.h"

#include <unistd.h>

#include "cmd/common/destination.h"
#include "cmd/common/input.h"
#include "util/analysis/lookup.h"
#include "util/output/summary.h"

#define DEFAULT_TEXT_ROWS 20
/* Mean periods that are closer than this factor are taken as the same. */
#define PERIOD_TOLERANCE 1.05

enum diff_format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_CSV,
};

enum {
	OPTION_BY = FIRST_OWN_OPTION,
	OPTION_FORMAT,
	OPTION_FAIL_ABOVE,
	OPTION_INLINE,
	OPTION_RAW_PT,
};

struct diff_arguments {
	struct input inputs[SIDES];
	size_t input_count; /* that have been named */
	struct diff_options options;
	int format;
	uint64_t rows; /* 0 until it is given */
	bool inlined;
	bool has_limit;
	double limit; /* in percent */
};

static struct error *diff_name_input(struct diff_arguments *arguments, const char *path,
				     bool raw_pt)
{
	if (arguments->input_count == SIDES)
		return error_usage("'%s' is a third input, and diff compares two", path);

	struct session_options *options = &arguments->inputs[arguments->input_count++].options;

	options->path = path;
	options->raw_pt = raw_pt;
	return NULL;
}

static struct error *diff_take_option(void *context, int option, const char *argument)
{
	static const char *const formats[] = { "text", "json", "csv" };
	static const char *const views[] = { "function", "block" };
	struct diff_arguments *arguments = context;
	int view;

	switch (option) {
	case OPTION_BY:
		TRY(command_choose("--by", argument, views, ARRAY_SIZE(views), &view));
		arguments->options.by_block = view;
		return NULL;
	case OPTION_FORMAT:
		return command_choose("--format", argument, formats, ARRAY_SIZE(formats),
				      &arguments->format);
	case OPTION_FAIL_ABOVE:
		arguments->has_limit = true;
		return parse_percent("--fail-above", argument, &arguments->limit);
	case OPTION_INLINE:
		arguments->inlined = true;
		return NULL;
	case 'i':
	case OPTION_RAW_PT:
		return diff_name_input(arguments, argument, option == OPTION_RAW_PT);
	case 'd':
		arguments->options.dsos = argument;
		return NULL;
	case 'S':
		arguments->options.symbols = argument;
		return NULL;
	default:
		TRY(parse_number("-n", argument, 0, UINT64_MAX, &arguments->rows));
		arguments->rows = arguments->rows ?: UINT64_MAX;
		return NULL;
	}
}

/* These are for both inputs. The two that name one are taken by the set before. */
static struct error *diff_take_input_option(void *context, int option, const char *argument)
{
	struct diff_arguments *arguments = context;

	for (struct input *input = arguments->inputs; input < arguments->inputs + SIDES; input++)
		TRY(input_option_set(input).take(input, option, argument));
	return NULL;
}

static struct error *diff_parse(struct diff_arguments *arguments, int argc, char **argv)
{
	static const struct option names[] = {
		{ "by", required_argument, NULL, OPTION_BY },
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ "fail-above", required_argument, NULL, OPTION_FAIL_ABOVE },
		{ "inline", no_argument, NULL, OPTION_INLINE },
		{ "dsos", required_argument, NULL, 'd' },
		{ "symbols", required_argument, NULL, 'S' },
		{ "raw-pt", required_argument, NULL, OPTION_RAW_PT },
		{ "rows", required_argument, NULL, 'n' },
		{ 0 },
	};
	const struct option_set shared = input_option_set(arguments->inputs);
	const struct option_set sets[] = {
		{ "n:d:S:i:", names, diff_take_option, arguments },
		{ shared.letters, shared.names, diff_take_input_option, arguments },
		event_option_set(&arguments->inputs[BEFORE]),
	};
	const struct input *inputs = arguments->inputs;

	arguments->inputs[BEFORE].options.path = "perf.data.old";
	TRY(command_parse(&diff_command, argc, argv, sets, ARRAY_SIZE(sets)));
	arguments->inputs[AFTER].event = inputs[BEFORE].event;
	arguments->inputs[AFTER].weight = inputs[BEFORE].weight;
	for (int i = optind; i < argc; i++)
		TRY(diff_name_input(arguments, argv[i], false));
	if (!strcmp(inputs[BEFORE].options.path, "-") && !strcmp(inputs[AFTER].options.path, "-"))
		return error_usage("only one of the inputs can be standard input");
	return NULL;
}

static struct error *diff_print(const struct diff *diff, const struct diff_arguments *arguments)
{
	struct text_style style = terminal_style(STDOUT_FILENO);
	struct output output;

	standard_output_open(&output);
	if (arguments->format == FORMAT_JSON)
		diff_write_json(&output, diff, arguments->rows ?: UINT64_MAX);
	else if (arguments->format == FORMAT_CSV)
		diff_write_csv(&output, diff, arguments->rows ?: UINT64_MAX);
	else
		diff_write_text(&output, diff, arguments->rows ?: DEFAULT_TEXT_ROWS, &style);
	return output_close(&output);
}

static void diff_warn_of_builds(const struct diff *diff)
{
	array_for_each(row, &diff->rows) {
		if (diff->options.by_block && !row->image)
			notify(&stderr_notifier,
			       "%s is not the same build in both, so it is one row; "
			       "--by function compares it",
			       diff_row_dso(row));
	}
}

/* 0 where it does not matter. */
static uint64_t mean_period(const struct diff_input *input)
{
	const struct cost *total = &input->profile->total;

	return input->profile->weight_kind == WEIGHT_SAMPLES && total->count ?
		       total->period / total->count :
		       0;
}

static void diff_warn_of_periods(const struct diff_input inputs[SIDES])
{
	uint64_t before = mean_period(&inputs[BEFORE]), after = mean_period(&inputs[AFTER]);
	uint64_t least = min_u64(before, after);

	if (least && (double)max_u64(before, after) > PERIOD_TOLERANCE * (double)least)
		notify(&stderr_notifier,
		       "a sample stands for %s events in %s and for %s in %s; "
		       "compare them with --weight period",
		       format_count(before).text, inputs[BEFORE].name, format_count(after).text,
		       inputs[AFTER].name);
}

static void diff_warn_of_units(const struct diff_input inputs[SIDES])
{
	const struct profile *before = inputs[BEFORE].profile, *after = inputs[AFTER].profile;

	if (!before->is_sampled && before->recording->unit != after->recording->unit)
		notify(&stderr_notifier,
		       "%s and %s come from different trace units (%s, %s), on which libc may pick "
		       "different routines; record both with the same -e to compare them",
		       inputs[BEFORE].name, inputs[AFTER].name,
		       profile_unit_name(before) ?: "mixed", profile_unit_name(after) ?: "mixed");
}

static struct error *diff_check_input(const struct diff_input *input, bool is_gate)
{
	const char *shortfall = diff_shortfall(input->profile);

	if (is_gate && (shortfall || !profile_instructions(input->profile)))
		return error_create("--fail-above cannot pass: %s is not exact, as %s", input->name,
				    shortfall ?: "it is empty");
	if (shortfall)
		notify(&stderr_notifier, "%s is not exact, as %s", input->name, shortfall);
	else if (input->profile->recording->mode == RECORDING_SNAPSHOT)
		notify(&stderr_notifier, "%s has only snapshots, which may not be the whole run",
		       input->name);
	return NULL;
}

/* A run that failed early has few instructions, and would pass any limit. */
static struct error *diff_check_fates(const struct diff_input inputs[SIDES], bool is_gate)
{
	const struct recording *before = inputs[BEFORE].profile->recording;
	const struct recording *after = inputs[AFTER].profile->recording;

	/* A recording without a status, as one of perf, is taken for that of a success. */
	if ((before->fate ?: NOTE_FATE_ENDED) == (after->fate ?: NOTE_FATE_ENDED) &&
	    before->exit_status == after->exit_status)
		return NULL;

	AUTO_FREE char *first = command_fate(before);
	AUTO_FREE char *second = command_fate(after);
	AUTO_FREE char *both = xasprintf("the command of %s %s, and that of %s %s",
					 inputs[BEFORE].name, first, inputs[AFTER].name, second);

	if (is_gate)
		return error_create("--fail-above cannot pass: %s", both);
	notify(&stderr_notifier, "%s", both);
	return NULL;
}

static struct error *diff_check_growth(const struct diff *diff, double limit)
{
	const char *unit = diff_unit(diff->inputs[BEFORE].profile);
	const uint64_t *total = diff->total;

	if (!total[BEFORE])
		return error_create("%s grew from 0 to %s, over the limit of %g%%", unit,
				    format_count(total[AFTER]).text, limit);
	if (diff_percent(total) > limit)
		return error_create("%s grew by %.4g%%, from %s to %s, "
				    "over the limit of %g%%",
				    unit, diff_percent(total), format_count(total[BEFORE]).text,
				    format_count(total[AFTER]).text, limit);
	notify(&stderr_notifier, "%s changed by %+.4g%%, within the limit of %g%%", unit,
	       diff_percent(total), limit);
	return NULL;
}

static struct error *diff_compare(const struct diff_arguments *arguments,
				  const struct diff_input inputs[SIDES])
{
	CLEANUP(diff_deinit) struct diff diff;

	TRY(diff_init(&diff, inputs, &arguments->options));
	TRY(diff_print(&diff, arguments));
	diff_warn_of_builds(&diff);
	diff_warn_of_periods(inputs);
	diff_warn_of_units(inputs);
	/* The text has this remark already. */
	if (arguments->has_limit && arguments->format != FORMAT_TEXT && diff_counts_x86(&diff))
		notify(&stderr_notifier, DIFF_REP_REMARK);
	TRY(diff_check_input(&inputs[BEFORE], arguments->has_limit));
	TRY(diff_check_input(&inputs[AFTER], arguments->has_limit));
	TRY(diff_check_fates(inputs, arguments->has_limit));
	return arguments->has_limit ? diff_check_growth(&diff, arguments->limit) : NULL;
}

static struct error *diff_load_and_compare(struct diff_arguments *arguments, bool *has_gaps)
{
	struct input *before = &arguments->inputs[BEFORE], *after = &arguments->inputs[AFTER];
	const struct diff_options *options = &arguments->options;

	TRY(input_load(before));
	TRY(input_load(after));
	before->profile.shows_inlined = after->profile.shows_inlined =
		arguments->inlined ||
		symbols_name_inlined(options->symbols, &before->profile, options->dsos) ||
		symbols_name_inlined(options->symbols, &after->profile, options->dsos);
	TRY(diff_compare(arguments,
			 (struct diff_input[]){ { before->options.path, &before->profile },
						{ after->options.path, &after->profile } }));
	*has_gaps = before->has_gaps || after->has_gaps;
	return NULL;
}

static int diff_run(int argc, char **argv)
{
	struct diff_arguments arguments = { 0 };
	bool has_gaps = false;

	input_init(&arguments.inputs[BEFORE]);
	input_init(&arguments.inputs[AFTER]);

	int status = command_finish(diff_parse(&arguments, argc, argv) ?:
					    diff_load_and_compare(&arguments, &has_gaps));

	if (has_gaps && arguments.inputs[BEFORE].strict)
		status = STATUS_GAPS;
	input_deinit(&arguments.inputs[BEFORE]);
	input_deinit(&arguments.inputs[AFTER]);
	return status;
}

const struct command diff_command = {
	.name = "diff",
	.summary = "show what changed between two recordings",
	.help =
		(const char *const[]){
			"usage: itrace diff [OPTIONS] [BEFORE [AFTER]]\n\n"
			"Compares two inputs, by default perf.data.old and perf.data. Each -i or --raw-pt\n"
			"names the next of them; the other input options are for both.\n\n"
			"Options:\n"
			"      --by VIEW          function or block (default: function)\n"
			"      --inline           by function: inlined functions have rows too\n"
			"      --fail-above PERCENT  exit with status 1 if the weight grew by more,\n"
			"                         an input is not exact, or the commands' exit statuses differ\n"
			"  -d, --dsos LIST        only these images, by path or file name\n"
			"  -S, --symbols LIST     only these functions\n"
			"  -n, --rows N           rows to show; 0 is all (default: 20 as text, else all)\n"
			"      --format FORMAT    text, json or csv\n",
			event_help,
			input_help,
			"\nExamples:\n"
			"  itrace diff old.data new.data\n"
			"  itrace diff --by block small-input.data large-input.data\n"
			"  itrace diff --fail-above 0.5 --dsos parser main.data branch.data\n",
			NULL,
		},
	.run = diff_run,
};
