#include "cmd/common/command.h"
#include "cmd/common/destination.h"
#include "util/profile/stored.h"

static struct error *merge_take_option(void *context, UNUSED int option, const char *argument)
{
	*(const char **)context = argument;
	return NULL;
}

static struct error *merge_file(struct profile *sum, const char *path)
{
	CLEANUP(profile_deinit) struct profile part;

	profile_init(&part);
	TRY(profile_read(&part, path));
	return error_wrap(profile_merge(sum, &part), "cannot add %s", path);
}

static struct error *merge(char **paths, int count, const char *output)
{
	CLEANUP(profile_deinit) struct profile sum;
	struct destination destination;

	profile_init(&sum);
	if (!count)
		return error_hint(error_usage("merge needs at least one profile"),
				  "make them with 'itrace export --to profile'");
	TRY(destination_check(output, true, NULL));
	for (int i = 0; i < count; i++)
		TRY(merge_file(&sum, paths[i]));
	TRY(destination_open(&destination, output, 0));
	TRY(destination_close(&destination, profile_write(&sum, &destination.output)));
	notify(&stderr_notifier, "merged %d profile%s: %s %s of %zu recording%s", count,
	       plural(count), format_count(sum.total.count).text,
	       sum.is_sampled ? "samples" : "instructions", sum.origins.count,
	       plural(sum.origins.count));
	profile_warn_of_origins(&sum, &stderr_notifier);
	return NULL;
}

static int merge_run(int argc, char **argv)
{
	static const struct option names[] = {
		{ "output", required_argument, NULL, 'o' },
		{ 0 },
	};
	const char *output = STANDARD_OUTPUT;
	const struct option_set set = { "o:", names, merge_take_option, &output };
	struct error *error = command_parse(&merge_command, argc, argv, &set, 1);

	return command_finish(error ?: merge(argv + optind, argc - optind, output));
}

const struct command merge_command = {
	.name = "merge",
	.summary = "add up profiles of shards or of many recordings",
	.help =
		(const char *const[]){
			"usage: itrace merge [-o FILE] PROFILE...\n\n"
			"Adds up what 'itrace export --to profile' wrote, in any order and grouping.\n"
			"No part of a recording is counted twice, and missing shards are reported.\n\n"
			"Options:\n"
			"  -o, --output FILE      the sum, which may replace an input (default: stdout)\n"
			"\nExamples:\n"
			"  itrace merge -o fleet.profile host*.profile && itrace report -i fleet.profile\n"
			"  seq 8 | parallel itrace export --to profile --shard {}/8 -o {}.part\n"
			"  itrace merge -o all.profile *.part\n",
			NULL,
		},
	.run = merge_run,
};
