#include "cmd/common/shard.h"

#include "util/stored/origin.h"

#define OPTION_SHARD (FIRST_OWN_OPTION - 1)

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
