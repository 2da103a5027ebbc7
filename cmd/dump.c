#include "cmd/common/input.h"
#include "cmd/dump/inputs.h"
#include "util/etm/snapshot.h"

enum {
	OPTION_STATS = FIRST_OWN_OPTION,
	OPTION_FORMAT,
};

enum dump_format {
	DUMP_TEXT,
	DUMP_JSON
};

struct dump_options {
	bool stats;
	int format;
};

static struct error *take_option(void *context, int option, const char *argument)
{
	static const char *const formats[] = { [DUMP_TEXT] = "text", [DUMP_JSON] = "json" };
	struct dump_options *options = context;

	if (option == OPTION_FORMAT)
		return command_choose("--format", argument, formats, ARRAY_SIZE(formats),
				      &options->format);
	options->stats = true;
	return NULL;
}

static struct error *refuse_selection(const struct selection *selection)
{
	if (selection_is_partial(selection))
		return error_usage("dump lists all of its input; 'itrace script' takes selections");
	return NULL;
}

static struct error *list_input(struct listing *listing, const struct session_options *input)
{
	if (input->raw_pt)
		return dump_raw_pt(listing, input->path);
	if (etm_is_snapshot(input->path))
		return dump_arm_snapshot(listing, input->path);
	return dump_recording(listing, input->path);
}

static struct error *dump_input(struct input *input, int argc, char **argv)
{
	static const struct option names[] = {
		{ "stats", no_argument, NULL, OPTION_STATS },
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ 0 },
	};
	struct dump_options options = { 0 };
	struct listing listing;
	struct option_set sets[] = { { "", names, take_option, &options },
				     input_option_set(input) };

	TRY(command_parse(&dump_command, argc, argv, sets, ARRAY_SIZE(sets)));
	TRY(input_expect_no_operands(argc, argv));
	TRY(refuse_selection(&input->options.selection));

	listing_open(&listing, options.format == DUMP_JSON, options.stats);

	struct error *error = list_input(&listing, &input->options);

	input->has_gaps = listing.is_damaged;
	return error_first(error, listing_close(&listing, !error));
}

static int dump_run(int argc, char **argv)
{
	return input_run(dump_input, argc, argv);
}

static const char *const help[] = {
	"usage: itrace dump [-i PATH | --raw-pt FILE] [--stats] [--format text|json]\n\n"
	"Lists the records of a recording and the packets of its trace. It needs no code.\n\n"
	"Options:\n"
	"  -i, --input PATH   a recording, an archive, an Arm snapshot or - (default: perf.data)\n"
	"      --raw-pt FILE  a file of nothing but Intel PT\n"
	"      --stats        only count the records and packets of each type\n"
	"      --format FORM  text (default) or json\n"
	"      --strict       exit with status 3 if the input is cut or has a bad PT packet\n\n"
	"Examples:\n"
	"  itrace dump | less\n"
	"  itrace dump --stats --format json\n"
	"  itrace dump --raw-pt cpu0.pt\n",
	NULL,
};

const struct command dump_command = {
	.name = "dump",
	.summary = "list the records and the trace packets of a recording",
	.help = help,
	.run = dump_run,
};
