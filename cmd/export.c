#include "util/output/export/export.h"

#include "cmd/common/call_filter.h"
#include "cmd/common/destination.h"
#include "cmd/common/input.h"
#include "util/profile/stored.h"

enum {
	OPTION_TO = FIRST_OWN_OPTION,
	OPTION_DSO,
	OPTION_MIN_DURATION,
	OPTION_INLINE,
};

struct export_options {
	const struct export_format *format;
	const char *dso; /* or NULL */
	const char *output;
	struct call_filter_options calls;
	uint64_t min_duration;
	bool inlined;
};

static struct error *export_take_format(struct export_options *options, const char *name)
{
	const char *names[EXPORT_FORMAT_COUNT];
	int choice;

	for (size_t i = 0; i < EXPORT_FORMAT_COUNT; i++)
		names[i] = export_formats[i].name;
	TRY(command_choose("--to", name, names, EXPORT_FORMAT_COUNT, &choice));
	options->format = &export_formats[choice];
	return NULL;
}

static struct error *export_take_option(void *context, int option, const char *argument)
{
	struct export_options *options = context;

	if (option == OPTION_TO)
		return export_take_format(options, argument);
	if (option == OPTION_MIN_DURATION)
		return parse_duration("--min-duration", argument, &options->min_duration);
	if (option == OPTION_DSO)
		options->dso = argument;
	else if (option == OPTION_INLINE)
		options->inlined = true;
	else
		options->output = argument;
	return NULL;
}

/* One run of the command. */
struct export_job {
	const struct export_options *options;
	struct input *input;
	struct image_set *files; /* has the one that --dso names */
	struct export_context export;
};

static void job_deinit(struct export_job *job)
{
	image_set_destroy(job->files);
}

static struct error *job_check_input(const struct export_job *job, const char *what)
{
	enum export_basis basis = job->options->format->basis;
	const struct profile *profile = job->export.profile;

	if (profile->is_sampled && basis != EXPORT_TREE && basis != EXPORT_ANY)
		return error_hint(error_create("%s needs an instruction trace, and %s has samples",
					       what, job->input->options.path),
				  "samples go --to folded, pprof or profile");
	if (basis == EXPORT_FLOW && (!profile->session || profile->missing_shards))
		return error_hint(
			error_create("%s needs call stacks over time, which a %s does not have",
				     what, profile->session ? "shard" : "stored profile"),
			"give it the whole recording");
	if (basis == EXPORT_TREE)
		return profile_expect_stacks(profile, what);
	if (basis != EXPORT_IMAGE && !profile_has_stacks(profile))
		notify(&stderr_notifier,
		       "without call stacks, only functions' own costs are written");
	return NULL;
}

static struct error *job_prepare(struct export_job *job)
{
	enum export_basis basis = job->options->format->basis;
	AUTO_FREE char *what = xasprintf("--to %s", job->options->format->name);
	struct export_context *export = &job->export;
	unsigned int forms = basis == EXPORT_SITES ? CALLS_SITES : CALLS_TREE;

	if (basis == EXPORT_SITES && job->options->inlined)
		forms |= CALLS_GRAPH;
	if (basis != EXPORT_IMAGE && basis != EXPORT_FLOW && !job->input->count.shard_count)
		job->input->profile.calls.wanted = forms;
	TRY(input_load(job->input));
	TRY(job_check_input(job, what));
	if (job->options->dso)
		TRY(export_choose_dso(export, job->options->dso, job->files));
	else if (basis == EXPORT_IMAGE)
		TRY(export_choose_program(export));
	if (!profile_has_stacks(export->profile) || basis == EXPORT_IMAGE || basis == EXPORT_FLOW)
		return NULL;
	TRY(input_find_calls(job->input, forms, what));
	if (export->profile->calls.tree.is_shortened)
		notify(&stderr_notifier,
		       "the deepest stacks are shortened; each function's own count is still exact");
	return NULL;
}

static struct error *job_prepare_stored(struct export_job *job)
{
	struct input *input = job->input;

	if (job->options->dso)
		return error_usage("--dso does not go with --to profile, which has every image");
	if (input->weight != WEIGHT_DEFAULT)
		return error_usage(
			"--weight does not go with --to profile, which has every weight");
	input->profile.calls.wanted = CALLS_TREE;
	input->count.is_timed = true;
	TRY(input_fill(input));
	/* The shard that was asked for does not lack the others. */
	input->profile.missing_shards = 0;
	input->has_gaps = profile_has_gaps(&input->profile);
	return input->session ? profile_detach(&input->profile, &input->count) : NULL;
}

static void warn_of_gaps(const struct profile *profile)
{
	uint64_t gaps = counts_gap_count(&profile->counts);

	if (gaps)
		notify(&stderr_notifier,
		       "warning: the trace has %s gap%s, and what ran in them is missing; 'itrace report' says why",
		       format_count(gaps).text, plural(gaps));
	else if (profile_has_gaps(profile))
		notify(&stderr_notifier,
		       "warning: the trace has gaps, and what ran in them is missing; 'itrace report' says why");
	else if (profile_is_empty(profile))
		notify(&stderr_notifier, "warning: the trace has no instructions");
	else if (!profile_is_exact(profile))
		notify(&stderr_notifier, "the counts are of samples, and so are estimates");
}

static void job_tell_consumer(const struct export_job *job)
{
	const char *output = job->options->output;
	struct image *binary = job->export.binary;
	const char *file = binary ? image_file(binary) : NULL;
	/* A file that is in an archive has no path to show. */
	bool is_packed =
		job->input->session && job->input->session->bundle && binary == job->export.dso;
	AUTO_FREE char *command = export_consumer(
		job->options->format, strcmp(output, STANDARD_OUTPUT) != 0 ? output : "FILE",
		binary && (!file || is_packed) ? binary->path : file);

	notify(&stderr_notifier, "to use it:\n%s", command);
}

static struct error *export_write(struct input *input, const struct export_options *options)
{
	const struct export_format *format = options->format;
	struct destination destination;

	if (!format)
		return error_hint(error_usage("export needs --to FORMAT"),
				  "'itrace export --help' lists the formats");
	if (format->basis != EXPORT_FLOW &&
	    (call_filter_is_set(&options->calls) || options->min_duration))
		return error_hint(
			error_usage("--graph-function, --symbols, --dsos, --max-stack and "
				    "--min-duration go only with --to perfetto"),
			"--dso FILE keeps one program or library");
	if (options->inlined && format->basis != EXPORT_SITES && format->basis != EXPORT_TREE &&
	    format->basis != EXPORT_ANY)
		return error_usage("--inline goes with --to folded, pprof or callgrind, not %s",
				   format->name);
	if (weight_is_timed(input->weight) &&
	    (format->basis == EXPORT_IMAGE || format->basis == EXPORT_FLOW))
		return error_usage("--weight %s goes with --to folded, pprof or callgrind, not %s",
				   weight_names[input->weight], format->name);
	input->profile.shows_inlined = options->inlined;
	TRY(destination_check(options->output, format->is_binary, input->options.path));

	CLEANUP(job_deinit)
	struct export_job job = {
		.options = options,
		.input = input,
		.files = image_set_create(NULL),
		.export = { .output = &destination.output,
			    .notifier = &stderr_notifier,
			    .profile = &input->profile,
			    .calls = options->calls,
			    .min_duration = options->min_duration },
	};

	TRY(format->basis == EXPORT_STORED ? job_prepare_stored(&job) : job_prepare(&job));
	TRY(destination_open(&destination, options->output, 0));
	TRY(destination_close(&destination, format->write(&job.export)));
	warn_of_gaps(&input->profile);
	job_tell_consumer(&job);
	return NULL;
}

static struct error *export_input(struct input *input, int argc, char **argv)
{
	static const struct option names[] = {
		{ "to", required_argument, NULL, OPTION_TO },
		{ "dso", required_argument, NULL, OPTION_DSO },
		{ "min-duration", required_argument, NULL, OPTION_MIN_DURATION },
		{ "inline", no_argument, NULL, OPTION_INLINE },
		{ "output", required_argument, NULL, 'o' },
		{ 0 },
	};
	struct export_options options = { .output = STANDARD_OUTPUT };
	const struct option_set sets[] = {
		{ "o:", names, export_take_option, &options },
		call_filter_option_set(&options.calls),
		event_option_set(input),
		input_option_set(input),
		shard_option_set(input),
	};

	TRY(command_parse(&export_command, argc, argv, sets, ARRAY_SIZE(sets)));
	TRY(input_expect_no_operands(argc, argv));
	return export_write(input, &options);
}

static int export_run(int argc, char **argv)
{
	return input_run(export_input, argc, argv);
}

const struct command export_command = {
	.name = "export",
	.summary = "write the counts for a compiler, a viewer or 'itrace merge'",
	.help =
		(const char *const[]){
			"usage: itrace export --to FORMAT [OPTIONS]\n\n"
			"Writes a recording's exact counts for another tool, and prints the command\n"
			"that reads them.\n\n"
			"Formats:\n"
			"  bolt       branches and ranges of one program, for perf2bolt\n"
			"  autofdo    the same for create_llvm_prof and create_gcov\n"
			"  llvm       the same for llvm-profgen\n"
			"  lcov       line, branch and function coverage of one program\n"
			"  callgrind  every instruction, jump and call, for KCachegrind\n"
			"  folded     call stacks for flame graphs\n"
			"  pprof      call stacks for pprof\n"
			"  perfetto   a timeline of calls for ui.perfetto.dev\n"
			"  profile    a compact summary for 'itrace merge', which -i takes too\n\n"
			"Options:\n"
			"      --to FORMAT        one of those\n"
			"      --dso FILE         only this program or library (default for the first\n"
			"                         four: the traced program)\n"
			"      --inline           folded, pprof, callgrind: with inlined functions\n"
			"  -o, --output FILE      (default: stdout)\n",
			event_help,
			shard_help,
			"\nCalls, for perfetto:\n"
			"      --graph-function LIST  only these functions and what they call\n"
			"  -S, --symbols LIST     only these functions; * matches anything\n"
			"  -d, --dsos LIST        only the functions of these images\n"
			"      --max-stack N      only the N outermost levels\n"
			"      --min-duration DURATION  only calls that last this long, as 10us\n",
			input_help,
			"\nExamples:\n"
			"  itrace export --to bolt --dso ./server -o server.preagg\n"
			"  itrace export --to folded | flamegraph.pl > flame.svg\n"
			"  itrace export --to perfetto --min-duration 1us -o timeline.json\n"
			"  itrace export --to profile --shard 2/8 -o 2.part\n",
			NULL,
		},
	.run = export_run,
};
