#include <unistd.h>

#include "cmd/common/destination.h"
#include "cmd/common/input.h"
#include "util/output/annotate/listing.h"
#include "util/output/annotate/routine.h"

enum {
	OPTION_FORMAT = FIRST_OWN_OPTION,
	OPTION_NO_SOURCE,
	OPTION_STDIO,
};

static const char *const format_names[] = { "text", "json", "csv", "dot" };

static void (*const format_writers[])(struct output *, struct annotation *) = {
	annotation_write_text,
	annotation_write_json,
	annotation_write_csv,
	annotation_write_dot,
};

struct annotate_options {
	int format;
	const char *query; /* or NULL */
	bool without_source;
};

static struct error *annotate_take_option(void *context, int option, const char *argument)
{
	struct annotate_options *options = context;

	if (option == OPTION_FORMAT)
		return command_choose("--format", argument, format_names, ARRAY_SIZE(format_names),
				      &options->format);
	if (option == 's')
		options->query = argument;
	else if (option == OPTION_NO_SOURCE)
		options->without_source = true;
	return NULL;
}

static void annotate_warn(const struct annotation *annotation,
			  const struct annotate_options *options)
{
	bool has_mnemonics = true;

	array_for_each(listing, &annotation->listings) {
		has_mnemonics &= listing->has_mnemonics;
		if (listing->is_shortened)
			notify(&stderr_notifier,
			       "%s is very long; some code that never ran is left out",
			       listing->name);
	}
	if (!has_mnemonics)
		notify(&stderr_notifier,
		       "Arm instructions are shown as raw words: "
		       "this itrace was built without Capstone (libcapstone-dev), or cannot load it");
	/* The other formats have a place to say so. */
	if (format_writers[options->format] == annotation_write_csv &&
	    profile_has_gaps(annotation->profile))
		notify(&stderr_notifier, "the trace has gaps, so the counts are not exact");
}

static struct error *annotate_print(const struct profile *profile, const struct routine_list *list,
				    const struct annotate_options *options)
{
	struct annotation annotation = { .profile = profile,
					 .style = terminal_style(STDOUT_FILENO) };
	struct output output;

	sources_init(&annotation.sources, !options->without_source);
	array_for_each(routine, &list->routines) {
		array_push(&annotation.listings, (struct listing){ 0 });
		listing_init(array_last(&annotation.listings), profile, routine);
	}
	annotate_warn(&annotation, options);
	standard_output_open(&output);
	format_writers[options->format](&output, &annotation);
	array_for_each(listing, &annotation.listings)
		listing_deinit(listing);
	array_deinit(&annotation.listings);
	sources_deinit(&annotation.sources);
	return output_close(&output);
}

static struct error *expect_known_branches(const struct routine_list *list)
{
	array_for_each(routine, &list->routines) {
		if (routine->mode == ISA_A32 || routine->mode == ISA_T32)
			return error_create("there is no control-flow graph for 32-bit Arm code");
	}
	return NULL;
}

static struct error *annotate(struct input *input, const struct annotate_options *options)
{
	CLEANUP(routine_list_deinit) struct routine_list list = { 0 };

	TRY(input_load(input));
	TRY(query_routines(&input->profile, options->query, &stderr_notifier, &list));
	if (format_writers[options->format] == annotation_write_dot) {
		TRY(expect_known_branches(&list));
		routine_list_widen(&list);
	}
	return annotate_print(&input->profile, &list, options);
}

static struct error *annotate_input(struct input *input, int argc, char **argv)
{
	static const struct option names[] = {
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ "no-source", no_argument, NULL, OPTION_NO_SOURCE },
		/* perf's ways to ask for text, and to name the function. */
		{ "stdio", no_argument, NULL, OPTION_STDIO },
		{ "stdio2", no_argument, NULL, OPTION_STDIO },
		{ "symbol", required_argument, NULL, 's' },
		{ 0 },
	};
	struct annotate_options options = { 0 };
	const struct option_set sets[] = {
		{ "s:", names, annotate_take_option, &options },
		event_option_set(input),
		input_option_set(input),
	};

	TRY(command_parse(&annotate_command, argc, argv, sets, ARRAY_SIZE(sets)));
	if (optind < argc)
		options.query = argv[optind++];
	TRY(input_expect_no_operands(argc, argv));
	return annotate(input, &options);
}

static int annotate_run(int argc, char **argv)
{
	return input_run(annotate_input, argc, argv);
}

const struct command annotate_command = {
	.name = "annotate",
	.summary = "show a function's source and instructions, with their counts",
	.help =
		(const char *const[]){
			"usage: itrace annotate [OPTIONS] [SYMBOL[@FILE] | 0xADDRESS[@FILE]]\n\n"
			"Shows how often each instruction of a function ran, and where its branches went.\n"
			"The default is the hottest function. In SYMBOL, * matches anything.\n\n"
			"Options:\n"
			"      --format FORMAT    text, json, csv, or dot for the control-flow graph\n"
			"  -s, --symbol SYMBOL    the same as the operand\n"
			"      --no-source        read no source file\n",
			event_help,
			input_help,
			"\nExamples:\n"
			"  itrace annotate\n"
			"  itrace annotate malloc@libc.so.6\n"
			"  itrace annotate 0x4308@gzip\n"
			"  itrace annotate --format dot main | dot -Tsvg >main.svg\n",
			NULL,
		},
	.run = annotate_run,
};
