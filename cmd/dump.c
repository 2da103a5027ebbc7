#include "util/output/dump.h"

#include "cmd/common/destination.h"
#include "cmd/common/input.h"
#include "util/archive/archive.h"
#include "util/perfdata/tracepoints.h"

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

struct recording_dump {
	struct dump_listing *listing;
	struct bundle *archive; /* or NULL */
	struct perfdata_reader *reader;
	struct tracepoints *tracepoints;
	bool has_info;
	struct packet_lister *lister; /* NULL without trace of a known format */
};

static void recording_dump_deinit(struct recording_dump *dump)
{
	if (dump->lister)
		dump->lister->destroy(dump->lister);
	tracepoints_destroy(dump->tracepoints);
	perfdata_close(dump->reader);
	bundle_destroy(dump->archive);
}

/* Takes what @record says about how to read the trace. */
static struct error *take_trace_info(struct recording_dump *dump,
				     const struct perfdata_record *record)
{
	if (dump->lister && dump->lister->take_record)
		dump->lister->take_record(dump->lister, record);
	if (record->type != PERFDATA_RECORD_AUXTRACE_INFO || dump->has_info)
		return NULL;

	const struct trace_format *format = trace_format_of_type(record->auxtrace_info.type);

	dump->has_info = true;
	return format ? format->create_lister(&dump->listing->sink, dump->reader, record,
					      &dump->lister) :
			NULL;
}

/* The AUX record that a lister needs may come after the trace that it describes. */
static struct error *look_ahead(struct recording_dump *dump)
{
	for (;;) {
		const struct perfdata_record *record;

		/* A fault is reported when the listing gets there. */
		error_destroy(perfdata_next(dump->reader, &record));
		if (!record)
			break;
		TRY(take_trace_info(dump, record));
		if (record->type == PERF_RECORD_AUX && record->aux.size)
			break;
		if (dump->has_info ? !dump->lister || !dump->lister->needs_aux_record :
				     record->type == PERF_RECORD_SAMPLE)
			break;
	}
	return perfdata_rewind(dump->reader, PERFDATA_FILE_ORDER);
}

static struct error *list_trace(struct recording_dump *dump, const struct perfdata_record *record)
{
	const struct perfdata_payload *trace = record->type == PERF_RECORD_SAMPLE ?
						       &record->sample.aux :
						       &record->auxtrace.payload;

	dump->listing->sink.trace_bytes += trace->size;
	if (dump->lister && trace->size)
		return dump->lister->list(dump->lister, record, trace);
	dump->listing->sink.skipped_bytes += trace->size;
	return NULL;
}

static struct error *list_record(struct recording_dump *dump, const struct perfdata_record *record)
{
	dump_listing_record(dump->listing, record);
	if (record->type == PERF_RECORD_SAMPLE && !dump->listing->only_counts) {
		const char *text = tracepoints_describe(dump->tracepoints, record);

		if (text)
			fields_string(&dump->listing->fields, "trace", text);
	}
	if (record->type == PERF_RECORD_SAMPLE || record->type == PERFDATA_RECORD_AUXTRACE)
		return list_trace(dump, record);
	return take_trace_info(dump, record);
}

static struct error *open_input(struct recording_dump *dump, const char *path)
{
	TRY(archive_unpack(path, &dump->archive));
	if (dump->archive)
		return archive_open_recording(dump->archive, path, PERFDATA_FILE_ORDER,
					      &stderr_notifier, &dump->reader);
	return perfdata_open(path, PERFDATA_FILE_ORDER, &stderr_notifier, &dump->reader);
}

static struct error *dump_recording(struct dump_listing *listing, const char *path)
{
	CLEANUP(recording_dump_deinit) struct recording_dump dump = { .listing = listing };

	TRY(open_input(&dump, path));
	perfdata_tie(dump.reader, listing->output);
	dump.tracepoints = tracepoints_create(perfdata_metadata(dump.reader), NULL);
	if (perfdata_is_seekable(dump.reader))
		TRY(look_ahead(&dump));

	while (!listing->output->errnum) {
		const struct perfdata_record *record;

		TRY(perfdata_next(dump.reader, &record));
		if (!record)
			break;
		TRY(list_record(&dump, record));
	}
	listing->sink.is_damaged |= perfdata_progress(dump.reader)->incomplete ||
				    perfdata_progress(dump.reader)->damaged;
	dump_listing_metadata(listing, perfdata_metadata(dump.reader));
	return NULL;
}

static struct error *list_input(struct dump_listing *listing, const struct session_options *input)
{
	const struct trace_format *bare = trace_format_of_input(input);

	return bare ? bare->list_bare_trace(&listing->sink, input->path) :
		      dump_recording(listing, input->path);
}

static struct error *dump_input(struct input *input, int argc, char **argv)
{
	static const struct option names[] = {
		{ "stats", no_argument, NULL, OPTION_STATS },
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ 0 },
	};
	struct dump_options options = { 0 };
	struct dump_listing listing;
	struct option_set sets[] = { { "", names, take_option, &options },
				     input_option_set(input) };

	TRY(command_parse(&dump_command, argc, argv, sets, ARRAY_SIZE(sets)));
	TRY(input_expect_no_operands(argc, argv));
	TRY(refuse_selection(&input->options.selection));

	struct output output;

	standard_output_open(&output);
	dump_listing_init(&listing, &output, options.format == DUMP_JSON, options.stats);

	struct error *error = list_input(&listing, &input->options);

	input->has_gaps = listing.sink.is_damaged;
	dump_listing_finish(&listing, !error);
	return error_first(error, output_close(&output));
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
