#include "util/output/latency.h"

#include <inttypes.h>
#include <unistd.h>

#include "cmd/common/destination.h"
#include "cmd/common/input.h"
#include "util/base/escape.h"
#include "util/output/summary.h"

#define DEFAULT_SLOWEST 3
#define MAX_SLOWEST 10000

enum {
	OPTION_FORMAT = FIRST_OWN_OPTION,
};

enum latency_format {
	FORMAT_TEXT,
	FORMAT_JSON,
};

struct latency_options {
	int format;
	uint64_t slowest;
	const char *name;
};

static struct error *latency_take_option(void *context, int option, const char *argument)
{
	static const char *const formats[] = { "text", "json" };
	struct latency_options *options = context;

	if (option == 'n')
		return parse_number("-n", argument, 0, MAX_SLOWEST, &options->slowest);
	return command_choose("--format", argument, formats, ARRAY_SIZE(formats), &options->format);
}

static void print_command(struct output *output, struct input *input, const struct slow_call *slow)
{
	CLEANUP(buffer_deinit) struct buffer command = { 0 };
	const struct measured_call *call = &slow->call;

	input_append_options(input, call->thread ? call->thread->tid : -1, &command);
	if (!slow_call_is_partial(slow)) {
		buffer_printf(&command, " --call-at %" PRIu64, call->start);
	} else {
		/* The snapshot starts inside the call, and ends soon after it. */
		buffer_printf(&command, " --snapshot %u", slow->trigger->snapshot->number);
	}
	output_string(output, "\nTo see the slowest call alone:\n  itrace script --call-ret-trace");
	escape_text(output, buffer_string(&command));
	output_char(output, '\n');
}

static struct error *latency_print(const struct latency *latency, struct input *input,
				   enum latency_format format)
{
	const struct profile *profile = &input->profile;
	const struct text_style style = terminal_style(STDOUT_FILENO);
	struct output output;

	standard_output_open(&output);
	if (format == FORMAT_JSON) {
		struct fields fields = fields_document(&output, FIELDS_SPACED_JSON);

		summary_write_json(&fields, profile, "call");
		latency_write_json(&fields, latency);
		fields_finish(&fields);
	} else {
		summary_write_text(&output, profile, &style);
		latency_write_text(&output, latency, profile->recording->unit);
		/* What came from a pipe cannot be read again. */
		if (latency->slowest.count && strcmp(input->options.path, "-") != 0)
			print_command(&output, input, latency->slowest.items);
	}
	return output_close(&output);
}

static const char *advice_on_cut_calls(const struct profile *profile)
{
	if (profile->recording->mode == RECORDING_SNAPSHOT)
		return "record with a larger ring, as -m,64M, or with --snapshot-on 'FUNCTION>DURATION', "
		       "which times the call; or measure one of its callees";
	if (profile->recording->mode == RECORDING_SAMPLE)
		return "samples are too short for it; record a full trace, or snapshots with -S";
	if (profile_has_gaps(profile))
		return "mend the gaps that the header names, or measure one of its callees";
	return "it began before the trace or never returned; measure one of its callees, "
	       "which 'itrace report --children' lists";
}

static struct error *latency_advise(const struct input *input)
{
	static const char problem[] = "no call to explain: the trace has both ends of none";
	const char *advice = advice_on_cut_calls(&input->profile);

	if (input->strict)
		return error_hint(error_create("%s", problem), "%s", advice);
	notify(&stderr_notifier, "%s\n%s", problem, advice);
	return NULL;
}

static struct error *latency_report(struct input *input, const struct latency_options *options)
{
	CLEANUP(latency_deinit) struct latency latency;

	latency_init(&latency);
	TRY(input_count_trace(input));
	if (!input->profile.has_flow)
		return error_create("%s has no instruction trace, so it has no calls",
				    input->options.path);
	TRY(latency_choose(&latency, &input->profile, &input->session->recording, options->name,
			   &stderr_notifier));
	TRY(latency_measure(&latency, input->session,
			    options->slowest ? options->slowest : MAX_SLOWEST));
	TRY(latency_print(&latency, input, options->format));
	return latency.slowest.count ? NULL : latency_advise(input);
}

static struct error *latency_parse(struct input *input, struct latency_options *options, int argc,
				   char **argv)
{
	static const struct option names[] = {
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ "slowest", required_argument, NULL, 'n' },
		{ 0 },
	};
	const struct option_set sets[] = {
		{ "n:", names, latency_take_option, options },
		input_option_set(input),
	};

	TRY(command_parse(&latency_command, argc, argv, sets, ARRAY_SIZE(sets)));
	if (optind == argc)
		return error_usage("name the function to measure; see 'itrace latency --help'");
	options->name = argv[optind++];
	return input_expect_no_operands(argc, argv);
}

static struct error *latency_input(struct input *input, int argc, char **argv)
{
	struct latency_options options = { .slowest = DEFAULT_SLOWEST };

	TRY(latency_parse(input, &options, argc, argv));
	return latency_report(input, &options);
}

static int latency_run(int argc, char **argv)
{
	return input_run(latency_input, argc, argv);
}

const struct command latency_command = {
	.name = "latency",
	.summary = "time each call of a function, and explain the slowest",
	.help =
		(const char *const[]){
			"usage: itrace latency [OPTIONS] FUNCTION[@FILE]\n\n"
			"Gives the duration and the instructions of every call of a function, and for the\n"
			"slowest, the branches, callees and waits where they left the typical path. A call that\n"
			"fired a duration trigger comes first, even if the trace has only its end.\n\n"
			"Options:\n"
			"  -n, --slowest N        calls to explain; 0 is all, up to 10000 (default: 3)\n"
			"      --format FORMAT    text, or json, which also lists every call\n",
			input_help,
			"\nExamples:\n"
			"  itrace record -e native/cyc/ -S --snapshot-on 'handle>5ms' -- ./server\n"
			"  itrace latency handle\n"
			"  itrace latency --format json malloc@libc.so.6\n",
			NULL,
		},
	.run = latency_run,
};
