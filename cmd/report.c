#include <unistd.h>

#include "cmd/common/input.h"
#include "cmd/common/progress.h"
#include "util/output/blocks.h"

#define DEFAULT_TEXT_ROWS 20

enum report_format {
	FORMAT_TEXT,
	FORMAT_JSON,
};

enum {
	OPTION_FORMAT = FIRST_OWN_OPTION,
};

struct report_options {
	int format;
	uint64_t rows; /* 0 until it is given */
};

static struct error *report_take_option(void *context, int option, const char *argument)
{
	static const char *const formats[] = { "text", "json" };
	struct report_options *options = context;

	if (option == OPTION_FORMAT)
		return command_choose("--format", argument, formats, ARRAY_SIZE(formats),
				      &options->format);
	TRY(parse_number("-n", argument, 0, UINT64_MAX, &options->rows));
	if (!options->rows)
		options->rows = UINT64_MAX;
	return NULL;
}

static struct error *report(struct input *input, const struct report_options *options,
			    bool *has_gaps)
{
	CLEANUP(count_result_deinit) struct count_result result;
	struct profile profile;
	struct output output;

	count_result_init(&result);
	TRY(input_count(input, &result));
	if (!input->session->source)
		return error_create("%s has no instruction trace", input->options.path);

	struct summary summary = summary_of(input->session, &result.tally);

	profile_init(&profile, &result.tally, summary.images);
	output_open(&output, STDOUT_FILENO, "standard output");
	if (options->format == FORMAT_JSON)
		blocks_write_json(&output, &summary, &profile,
				  options->rows ? options->rows : UINT64_MAX);
	else
		blocks_write_text(&output, &summary, &profile,
				  options->rows ? options->rows : DEFAULT_TEXT_ROWS,
				  terminal_has_color(STDOUT_FILENO));
	profile_deinit(&profile);
	*has_gaps = summary_has_gaps(&summary);
	return output_close(&output);
}

extern const struct command report_command;

static int report_run(int argc, char **argv)
{
	static const struct option names[] = {
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ "rows", required_argument, NULL, 'n' },
		{ 0 },
	};
	CLEANUP(input_deinit) struct input input;
	struct report_options options = { 0 };
	bool has_gaps = false;

	input_init(&input);

	const struct option_set sets[] = {
		{ "n:", names, report_take_option, &options },
		input_option_set(&input),
	};
	struct error *error = command_parse(&report_command, argc, argv, sets, ARRAY_SIZE(sets));

	if (!error)
		error = command_expect_no_operands(argc, argv);
	if (!error)
		error = report(&input, &options, &has_gaps);
	return !error && has_gaps && input.strict ? STATUS_GAPS : command_finish(error);
}

const struct command report_command = {
	.name = "report",
	.summary = "show where the instructions went",
	.help =
		(const char *const[]){
			"usage: itrace report [OPTIONS]\n\n"
			"Decodes a recording and lists its hottest blocks, with exact counts.\n\n"
			"Options:\n"
			"  -n, --rows N           rows to show; 0 is all (default: 20 as text, else all)\n"
			"      --format FORMAT    text or json\n",
			input_help,
			"\nExamples:\n"
			"  itrace report\n"
			"  itrace report -i other.data --format json -n 100\n",
			NULL,
		},
	.run = report_run,
};
