#include "util/archive/archive.h"
#include "cmd/common/destination.h"
#include "cmd/common/input.h"

#define DEFAULT_OUTPUT "perf.data.tar.zst"

enum {
	OPTION_DEBUG_FILES = FIRST_OWN_OPTION,
};

struct archive_options {
	const char *output;
	bool debug_files;
};

static struct error *archive_take_option(void *context, int option, const char *argument)
{
	struct archive_options *options = context;

	if (option == 'o')
		options->output = argument;
	else
		options->debug_files = true;
	return NULL;
}

static struct error *load_recording(struct input *input)
{
	const char *path = input->options.path;

	TRY(input_open(input));
	if (input->session->bundle)
		return error_create("%s is an archive already", path);
	if (!input->session->reader)
		return error_create("%s is not a perf.data recording", path);
	if (!strcmp(path, "-") || !perfdata_is_seekable(input->session->reader))
		return error_hint(error_create("cannot pack a pipe"), "save it to a file first");
	return session_load(input->session);
}

static struct error *archive(struct input *input, const struct archive_options *options)
{
	struct archive_summary summary = { 0 };
	struct destination destination;

	TRY(destination_check(options->output, true, input->options.path));
	TRY(load_recording(input));

	const struct archive_content content = {
		.recording = input->options.path,
		.metadata = perfdata_metadata(input->session->reader),
		.images = machine_images(input->session->machine),
		.with_debug_files = options->debug_files,
		.notifier = &stderr_notifier,
	};

	TRY(destination_open(&destination, options->output,
			     DESTINATION_PRIVATE | DESTINATION_DURABLE));
	TRY(destination_close(&destination,
			      archive_write(&destination.output, &content, &summary)));
	notify(&stderr_notifier, "packed %s file%s (%s) into %s%s",
	       format_count(summary.files).text, plural(summary.files),
	       format_size(summary.bytes).text, options->output,
	       summary.missing ? ", but some code is missing" : "");
	return NULL;
}

/* The input options that say where things are. An archive is always of the whole recording. */
static const char *const place_option_names[] = { "input", "symfs", "buildid-dir", "vmlinux",
						  "kallsyms" };

static struct option_set place_options(struct input *input, struct option *names)
{
	struct option_set set = input_option_set(input);
	size_t count = 0;

	for (const struct option *option = set.names; option->name; option++) {
		for (size_t i = 0; i < ARRAY_SIZE(place_option_names); i++) {
			if (!strcmp(option->name, place_option_names[i]))
				names[count++] = *option;
		}
	}
	return (struct option_set){ "i:k:", names, set.take, set.context };
}

static struct error *archive_input(struct input *input, int argc, char **argv)
{
	static const struct option names[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "debug-files", no_argument, NULL, OPTION_DEBUG_FILES },
		{ 0 },
	};
	struct option place_names[ARRAY_SIZE(place_option_names) + 1] = { 0 };
	struct archive_options options = { .output = DEFAULT_OUTPUT };
	const struct option_set sets[] = {
		{ "o:", names, archive_take_option, &options },
		place_options(input, place_names),
	};

	TRY(command_parse(&archive_command, argc, argv, sets, ARRAY_SIZE(sets)));
	TRY(input_expect_no_operands(argc, argv));
	return archive(input, &options);
}

static int archive_run(int argc, char **argv)
{
	return input_run(archive_input, argc, argv);
}

const struct command archive_command = {
	.name = "archive",
	.summary = "pack a recording with all the code that it needs",
	.help =
		(const char *const[]){
			"usage: itrace archive [OPTIONS]\n\n"
			"Packs a recording and its images into a zstd tar. Every decoding command takes\n"
			"that as -i, on any machine, with nothing else present.\n\n"
			"Options:\n"
			"  -i, --input PATH       the recording (default: perf.data)\n"
			"  -o, --output FILE      the archive, or - (default: " DEFAULT_OUTPUT ")\n"
			"      --debug-files      also pack separate debug files\n"
			"      --symfs DIR        the root of the recorded paths\n"
			"      --buildid-dir DIR  the build-id cache (default: ~/.debug)\n"
			"  -k, --vmlinux FILE     the traced kernel\n"
			"      --kallsyms FILE    its symbols\n"
			"\nExamples:\n"
			"  itrace archive -o crash.tar.zst && itrace report -i crash.tar.zst\n"
			"  mkdir x && tar -C x -xf crash.tar.zst && perf script -i x/perf.data --symfs x\n",
			NULL,
		},
	.run = archive_run,
};
