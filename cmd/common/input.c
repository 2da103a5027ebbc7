#include "cmd/common/input.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "cmd/common/destination.h"
#include "util/base/escape.h"
#include "util/base/memory.h"
#include "util/profile/stored.h"

#define DEFAULT_PATH "perf.data"
#define MAX_THREADS 1024

enum {
	OPTION_RAW_PT = 256,
	OPTION_IMAGE,
	OPTION_SYMFS,
	OPTION_BUILD_ID_DIR,
	OPTION_KALLSYMS,
	OPTION_TIME,
	OPTION_PID,
	OPTION_TID,
	OPTION_SNAPSHOT,
	OPTION_STRICT,
	OPTION_UNIT_SIZE,
	OPTION_WEIGHT,
	OPTION_SHARD,
};

const char input_help[] =
	"\nInput:\n"
	"  -i, --input PATH       a recording, an archive, a directory or - (default: perf.data)\n"
	"      --raw-pt FILE      a file of nothing but Intel PT\n"
	"      --image FILE[@ADDR]  code for it: ELF with a load bias, or raw bytes at an address\n"
	"      --symfs DIR        the root of the recorded paths\n"
	"      --buildid-dir DIR  the build-id cache (default: ~/.debug)\n"
	"  -k, --vmlinux FILE     the traced kernel\n"
	"      --kallsyms FILE    its symbols\n"
	"  -j, --jobs N           threads to count with (default: the usable CPUs)\n"
	"      --strict           exit with status 3 if the trace has gaps\n"
	"\nSelection:\n"
	"      --time RANGES      seconds, as 12.5,12.75, or shares, as 10%-20% or 10%/2\n"
	"      --pid LIST, --tid LIST, -C, --cpu LIST\n"
	"      --snapshot N       one snapshot, from 1\n";

static unsigned int usable_cpu_count(void)
{
	cpu_set_t set;

	return sched_getaffinity(0, sizeof(set), &set) ? sysconf(_SC_NPROCESSORS_ONLN) :
							 CPU_COUNT(&set);
}

void input_init(struct input *input)
{
	*input = (struct input){
		.options = { .path = DEFAULT_PATH, .notifier = &stderr_notifier },
		.count = { .threads = usable_cpu_count() },
		.weight = WEIGHT_DEFAULT,
	};
	profile_init(&input->profile);
}

/* Debug information is read as it is needed, so its problems are known only at the end. */
static void warn_of_debug_information(const struct input *input)
{
	const struct image_set *images =
		input->session ? machine_images(input->session->machine) : input->profile.images;

	for (size_t i = 0; images && i < image_set_count(images); i++) {
		const struct error *problem = image_debug_problem(image_set_at(images, i));

		if (problem)
			notify(input->options.notifier, "warning: %s%s%s", problem->message,
			       problem->hint ? "\n" : "", problem->hint ?: "");
	}
}

void input_deinit(struct input *input)
{
	warn_of_debug_information(input);
	profile_deinit(&input->profile);
	session_close(input->session);
	array_for_each(image, &input->options.images)
		free(image->path);
	array_deinit(&input->options.images);
	array_deinit(&input->given);
	selection_deinit(&input->options.selection);
}

static void input_take_path(struct input *input, const char *path, bool is_raw_pt)
{
	struct session_options *options = &input->options;

	if (input->has_path && (strcmp(path, options->path) != 0 || is_raw_pt != options->raw_pt))
		notify(options->notifier, "warning: there is only one input, so %s %s is ignored",
		       options->raw_pt ? "--raw-pt" : "-i", options->path);
	options->path = path;
	options->raw_pt = is_raw_pt;
	input->has_path = true;
}

static void input_take_cache(struct session_options *options, const char *directory)
{
	AUTO_FREE char *inside = xasprintf("%s/.", directory);

	if (access(inside, X_OK))
		notify(options->notifier,
		       "warning: no build-id cache is used: --buildid-dir %s: %s", directory,
		       strerror(errno));
	options->search.build_id_dir = directory;
}

/* A file's name may hold an @ too, so one that exists as it is typed has no address. */
static struct error *input_add_image(struct input *input, const char *argument)
{
	const char *at = access(argument, F_OK) ? strrchr(argument, '@') : NULL;
	struct raw_image image = { 0 };

	if (at)
		TRY(parse_number("--image", at + 1, 0, UINT64_MAX, &image.address));
	image.path = at ? xstrndup(argument, at - argument) : xstrdup(argument);
	array_push(&input->options.images, image);
	return NULL;
}

static struct error *input_take_selection(struct selection *selection, int option,
					  const char *argument)
{
	uint64_t number;

	switch (option) {
	case OPTION_TIME:
		return selection_parse_times(selection, argument);
	case OPTION_PID:
		return parse_id_list("--pid", argument, &selection->pids);
	case OPTION_TID:
		return parse_id_list("--tid", argument, &selection->tids);
	case 'C':
		return parse_id_list("-C", argument, &selection->cpus);
	default:
		TRY(parse_number("--snapshot", argument, 1, UINT32_MAX, &number));
		selection->snapshot = number;
		return NULL;
	}
}

static struct error *input_take_option(void *context, int option, const char *argument)
{
	struct input *input = context;
	struct session_options *options = &input->options;
	uint64_t number;

	array_push(&input->given, (struct given_option){ option, argument });
	switch (option) {
	case 'i':
	case OPTION_RAW_PT:
		input_take_path(input, argument, option == OPTION_RAW_PT);
		return NULL;
	case OPTION_IMAGE:
		return input_add_image(input, argument);
	case OPTION_SYMFS:
		options->search.symfs = argument;
		return NULL;
	case OPTION_BUILD_ID_DIR:
		input_take_cache(options, argument);
		return NULL;
	case 'k':
		options->search.vmlinux = argument;
		return NULL;
	case OPTION_KALLSYMS:
		options->search.kallsyms = argument;
		return NULL;
	case 'j':
		TRY(parse_number("-j", argument, 1, MAX_THREADS, &number));
		input->count.threads = number;
		return NULL;
	case OPTION_STRICT:
		input->strict = true;
		return NULL;
	case OPTION_UNIT_SIZE:
		return parse_size("--unit-size", argument, &input->count.unit_size);
	default:
		return input_take_selection(&options->selection, option, argument);
	}
}

struct option_set input_option_set(struct input *input)
{
	static const struct option names[] = {
		{ "input", required_argument, NULL, 'i' },
		{ "raw-pt", required_argument, NULL, OPTION_RAW_PT },
		{ "image", required_argument, NULL, OPTION_IMAGE },
		{ "symfs", required_argument, NULL, OPTION_SYMFS },
		{ "buildid-dir", required_argument, NULL, OPTION_BUILD_ID_DIR },
		{ "vmlinux", required_argument, NULL, 'k' },
		{ "kallsyms", required_argument, NULL, OPTION_KALLSYMS },
		{ "jobs", required_argument, NULL, 'j' },
		{ "strict", no_argument, NULL, OPTION_STRICT },
		{ "time", required_argument, NULL, OPTION_TIME },
		{ "pid", required_argument, NULL, OPTION_PID },
		{ "tid", required_argument, NULL, OPTION_TID },
		{ "cpu", required_argument, NULL, 'C' },
		{ "snapshot", required_argument, NULL, OPTION_SNAPSHOT },
		/* For tests: it makes even a small trace be counted in many units. */
		{ "unit-size", required_argument, NULL, OPTION_UNIT_SIZE },
		{ 0 },
	};

	return (struct option_set){ "i:k:j:C:", names, input_take_option, input };
}

void input_append_options(struct input *input, int32_t tid, struct buffer *command)
{
	array_for_each(given, &input->given) {
		const struct option *name = input_option_set(input).names;

		if (!given->argument ||
		    (tid != -1 && (given->option == OPTION_PID || given->option == OPTION_TID)))
			continue;
		while (name->val != given->option)
			name++;
		buffer_printf(command, " --%s ", name->name);
		append_shell_word(command, given->argument);
	}
	if (tid != -1)
		buffer_printf(command, " --tid %d", tid);
}

const char event_help[] =
	"  -e, --event NAME       this event (default: the trace, else the first with samples)\n"
	"      --weight WEIGHT    of a trace: instructions, time or cycles; else samples, or\n"
	"                         period for the events that they stand for\n";

static struct error *event_take_option(void *context, int option, const char *argument)
{
	struct input *input = context;

	if (option == OPTION_WEIGHT)
		return command_choose("--weight", argument, weight_names, WEIGHT_KINDS,
				      &input->weight);
	input->event = argument;
	return NULL;
}

struct option_set event_option_set(struct input *input)
{
	static const struct option names[] = {
		{ "event", required_argument, NULL, 'e' },
		{ "weight", required_argument, NULL, OPTION_WEIGHT },
		{ 0 },
	};

	return (struct option_set){ "e:", names, event_take_option, input };
}

const char shard_help[] =
	"      --shard I/N        only the I-th of N parts of the trace, from 1\n";

static struct error *shard_take_option(void *context, UNUSED int option, const char *argument)
{
	struct count_options *options = context;
	const char *slash = strchr(argument, '/');
	uint64_t shard, count;

	if (!slash)
		return error_usage("--shard: '%s' is not I/N, as 1/8", argument);

	AUTO_FREE char *first = xstrndup(argument, slash - argument);

	TRY(parse_number("--shard N", slash + 1, 1, MAX_SHARDS, &count));
	TRY(parse_number("--shard I", first, 1, count, &shard));
	options->shard = shard - 1;
	options->shard_count = count;
	return NULL;
}

struct option_set shard_option_set(struct input *input)
{
	static const struct option names[] = {
		{ "shard", required_argument, NULL, OPTION_SHARD },
		{ 0 },
	};

	return (struct option_set){ "", names, shard_take_option, &input->count };
}

struct error *input_expect_no_operands(int argc, char **argv)
{
	struct error *error = command_expect_no_operands(argc, argv);

	if (error && !access(argv[optind], F_OK))
		return error_hint(error, "name the input with -i");
	return error;
}

int input_run(struct error *(*body)(struct input *input, int argc, char **argv), int argc,
	      char **argv)
{
	CLEANUP(input_deinit) struct input input;

	input_init(&input);

	struct error *error = body(&input, argc, argv);

	return !error && input.has_gaps && input.strict ? STATUS_GAPS : command_finish(error);
}

struct error *input_open(struct input *input)
{
	const char *path = input->options.path;

	malloc_tune();

	struct error *error = session_open(&input->options, &input->session);

	if (!error || !strcmp(path, "-") || !profile_is_stored_at(path))
		return error;
	error_destroy(error);
	return error_hint(
		error_create("%s is a stored profile, which has counts but no trace", path),
		"give this command the whole recording");
}

#define FIRST_DELAY (400 * NS_PER_MS)
#define REDRAW_DELAY (100 * NS_PER_MS)
#define BAR_WIDTH 30
#define CLEAR_LINE "\r\033[K"

/* A progress bar on stderr. It shows only on a terminal, once the work has taken a while. */
struct progress_bar {
	const char *label;
	uint64_t next_time; /* of drawing; UINT64_MAX if it never does */
	bool is_shown;
};

static void progress_init(struct progress_bar *progress, const char *label)
{
	*progress = (struct progress_bar){
		.label = label,
		.next_time = terminal_is_capable(STDERR_FILENO) ? monotonic_ns() + FIRST_DELAY :
								  UINT64_MAX,
	};
}

static void progress_deinit(struct progress_bar *progress)
{
	if (progress->is_shown)
		fputs(CLEAR_LINE, stderr);
}

/* Returns whether it was time to. */
static bool progress_draw(struct progress_bar *progress, uint64_t done, uint64_t total)
{
	char bar[BAR_WIDTH + 1] = { 0 };

	if (!total || monotonic_ns() < progress->next_time)
		return false;

	double share = (double)min_u64(done, total) / (double)total;

	memset(bar, '#', (size_t)(share * BAR_WIDTH));
	fprintf(stderr, CLEAR_LINE "%s [%-*s] %3.0f%%", progress->label, BAR_WIDTH, bar,
		100 * share);
	progress->is_shown = true;
	progress->next_time = monotonic_ns() + REDRAW_DELAY;
	return true;
}

static void progress_update_bytes(void *context, uint64_t done, uint64_t total)
{
	if (progress_draw(context, done, total))
		fprintf(stderr, " of %s", format_size(total).text);
}

/* Starts @progress, and gives the options that update it. */
static struct count_options input_count_options(const struct input *input,
						struct progress_bar *progress)
{
	struct count_options options = input->count;

	progress_init(progress, "decoding");
	options.progress = input->quiet ? NULL : progress_update_bytes;
	options.context = progress;
	return options;
}

struct error *input_fill(struct input *input)
{
	input->count.is_timed |= weight_is_timed(input->weight);

	CLEANUP(progress_deinit) struct progress_bar progress;
	const struct profile_input wanted = { &input->options,
					      input_count_options(input, &progress), input->event };

	malloc_tune();
	return profile_load(&input->profile, &wanted, &input->session);
}

static struct error *refuse_empty_trace(const struct input *input)
{
	if (!profile_is_empty(&input->profile))
		return NULL;
	return error_hint(
		error_create(
			"%s has no instructions: %s", input->options.path,
			input->profile.recording->trace_bytes ?
				"its trace is of a time when nothing ran, or has no sync point" :
				"its trace is empty"),
		"check that the program ran while tracing was enabled, and within any filter");
}

struct error *input_load(struct input *input)
{
	TRY(input_fill(input));
	TRY(refuse_empty_trace(input));
	TRY(profile_resolve(&input->profile, &input->options, input->weight));
	input->has_gaps = profile_has_gaps(&input->profile);
	return NULL;
}

struct error *input_reweigh(struct input *input, enum weight_kind kind)
{
	CLEANUP(progress_deinit) struct progress_bar progress;
	const struct count_options options = input_count_options(input, &progress);

	TRY(profile_expect_weight(&input->profile, input->options.path, kind));
	if (weight_is_timed(kind)) {
		TRY(profile_add_times(&input->profile, &options));
		TRY(profile_expect_weight(&input->profile, input->options.path, kind));
	}
	profile_reweigh(&input->profile, kind);
	return NULL;
}

struct error *input_count_trace(struct input *input)
{
	CLEANUP(progress_deinit) struct progress_bar progress;
	const struct count_options options = input_count_options(input, &progress);

	TRY(input_open(input));
	TRY(profile_from_trace(&input->profile, input->session, &options));
	input->has_gaps = profile_has_gaps(&input->profile);
	return NULL;
}

static void warn_of_short_chains(const struct profile *profile)
{
	const struct sampling *sampling = &profile->sampling;

	if (sampling->cut_chains)
		notify(&stderr_notifier,
		       "%s of %s call chains lack their outer callers: too little stack was saved\n"
		       "save more with --call-graph dwarf,SIZE, up to 64K",
		       format_count(sampling->cut_chains).text,
		       format_count(profile->total.count).text);
	if (sampling->broken_chains)
		notify(&stderr_notifier,
		       "%s of %s call chains lack their outer callers: they end in code without unwind "
		       "tables, or whose file is missing",
		       format_count(sampling->broken_chains).text,
		       format_count(profile->total.count).text);
}

struct error *input_find_calls(struct input *input, unsigned int forms, const char *what)
{
	CLEANUP(progress_deinit) struct progress_bar progress;
	const struct count_options options = input_count_options(input, &progress);

	TRY(profile_expect_stacks(&input->profile, what));
	if (!input->profile.calls.forms)
		warn_of_short_chains(&input->profile);
	return profile_find_calls(&input->profile, forms, &options);
}
