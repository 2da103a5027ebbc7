/* itrace doctor: what this machine can record, and what to change for the rest. */
#include <unistd.h>

#include "arch/backend.h"
#include "cmd/common/command.h"
#include "cmd/doctor/self_test.h"
#include "util/base/escape.h"
#include "util/base/memory.h"
#include "util/output/fields.h"
#include "util/record/kernel/checks.h"

#define TITLE_WIDTH 20
#define VERDICT_WIDTH 5
#define DETAIL_COLUMN (TITLE_WIDTH + VERDICT_WIDTH)
#define CURE_MARK "-> "

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
};

static struct error *check_software_triggers(struct buffer *found)
{
	for_each_trace_unit_kind(kind) {
		bool works = false;

		for (size_t i = 0; kind->software && i < MAX_UNIT_CHECKS && kind->checks[i].key;
		     i++) {
			CLEANUP(buffer_deinit) struct buffer unused = { 0 };
			struct error *error = kind->checks[i].run(&unused);

			works |= !error;
			error_destroy(error);
		}
		if (works)
			buffer_printf(found, "%s -e %s",
				      found->size ? " and" :
						    "crash, SYMBOL and SYMBOL>DURATION, with",
				      kind->default_event);
	}
	return found->size ? NULL :
			     error_hint(error_create("neither software unit can run here"),
					"see the lines of the native and the emulated unit");
}

/* The checks that are printed after those of the trace units. */
static const struct machine_check checks[] = {
	{ "software_triggers", "software triggers", check_software_triggers },
	{ "sampling", "sampling", check_sampling },
	{ "hardware_counters", "hardware counters", check_hardware_counters },
	{ "kernel_code", "kernel code", check_kernel_code },
	{ "whole_cpus", "whole CPUs", check_whole_cpus },
	{ "tracepoints", "tracepoints", check_tracepoints },
	{ "function_triggers", "function triggers", check_function_triggers },
	{ "duration_triggers", "duration triggers", check_duration_triggers },
	{ "kcore", "--kcore", check_kcore },
	{ "buffers", "buffers", check_locked_memory },
	{ "pmus", "PMUs", check_pmus },
};

static void print_lines(struct output *output, const char *text, int indent)
{
	AUTO_FREE char *copy = xstrdup(text);

	for (char *rest = copy; rest;) {
		escape_text(output, strsep(&rest, "\n"));
		output_printf(output, "\n%*s", rest ? indent : 0, "");
	}
}

static void print_text(struct output *output, const struct machine_check *check, const char *detail,
		       const struct error *error)
{
	output_printf(output, "%-*s%-*s", TITLE_WIDTH, check->title, VERDICT_WIDTH,
		      error ? "no" : "yes");
	print_lines(output, detail, DETAIL_COLUMN);
	if (error && error->hint) {
		output_printf(output, "%*s" CURE_MARK, DETAIL_COLUMN, "");
		print_lines(output, error->hint, DETAIL_COLUMN + strlen(CURE_MARK));
	}
}

static void print_json(struct fields *json, const struct machine_check *check, const char *detail,
		       const struct error *error)
{
	fields_break(json, 2);
	fields_open(json, check->key, '{');
	fields_bool(json, "available", !error);
	fields_string(json, "detail", detail);
	fields_string(json, "cure", error ? error->hint : NULL);
	fields_close(json, '}');
}

/* Without @json, it prints text. */
static void run_checks(struct output *output, struct fields *json, const struct machine_check *list,
		       size_t most)
{
	for (const struct machine_check *check = list; check < list + most && check->key; check++) {
		CLEANUP(buffer_deinit) struct buffer found = { 0 };
		struct error *error = check->run(&found);
		const char *detail = error ? error->message : buffer_string(&found);

		if (json)
			print_json(json, check, detail, error);
		else
			print_text(output, check, detail, error);
		error_destroy(error);
	}
}

static void run_all_checks(struct output *output, struct fields *json)
{
	for_each_trace_unit_kind(kind)
		run_checks(output, json, kind->checks, MAX_UNIT_CHECKS);
	run_checks(output, json, checks, ARRAY_SIZE(checks));
}

static void print_document(struct output *output)
{
	struct fields json = fields_document(output, FIELDS_SPACED_JSON);

	fields_number(&json, "schema", 1);
	fields_open(&json, "checks", '{');
	run_all_checks(output, &json);
	output_char(output, '\n');
	fields_close(&json, '}');
	fields_finish(&json);
}

static struct error *examine(enum format format)
{
	struct output output;

	output_open(&output, STDOUT_FILENO, "stdout");
	if (format == FORMAT_JSON)
		print_document(&output);
	else
		run_all_checks(&output, NULL);
	return output_close(&output);
}

struct doctor_options {
	int format;
	bool test;
};

static struct error *take_option(void *context, int option, const char *argument)
{
	static const char *const names[] = { [FORMAT_TEXT] = "text", [FORMAT_JSON] = "json" };
	struct doctor_options *options = context;

	if (option == 'f')
		return command_choose("--format", argument, names, ARRAY_SIZE(names),
				      &options->format);
	options->test = true;
	return NULL;
}

static struct error *doctor(int argc, char **argv)
{
	static const struct option names[] = { { "format", required_argument, NULL, 'f' },
					       { "test", no_argument, NULL, 't' },
					       { 0 } };
	struct doctor_options options = { .format = FORMAT_TEXT };

	TRY(command_parse(&doctor_command, argc, argv,
			  &(struct option_set){ "", names, take_option, &options }, 1));
	TRY(command_expect_no_operands(argc, argv));
	if (options.test && options.format == FORMAT_JSON)
		return error_usage("--test prints only text; its exit status has the result");
	return options.test ? self_test_run() : examine(options.format);
}

static int run(int argc, char **argv)
{
	return command_finish(doctor(argc, argv));
}

static const char *const help[] = {
	"usage: itrace doctor [--format text|json | --test]\n\n"
	"Shows what this user can record on this machine, and what to change for the rest.\n"
	"It changes nothing.\n\n"
	"Options:\n"
	"  --format text|json   the form of the output (text)\n"
	"  --test               record a known routine on each trace unit, and check its counts\n\n"
	"Examples:\n"
	"  itrace doctor\n"
	"  itrace doctor --test\n"
	"  itrace doctor --format json | jq .checks.intel_pt.available\n",
	NULL,
};

const struct command doctor_command = {
	.name = "doctor",
	.summary = "show what this machine can record, and how to get the rest",
	.help = help,
	.run = run,
};
