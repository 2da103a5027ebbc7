#include "util/session/session.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "util/archive/archive.h"
#include "util/session/sideband.h"
#include "util/trace/limits.h"

static struct error *session_add_images(struct session *session)
{
	array_for_each(image, &session->options->images) {
		struct placed_file placed;

		TRY(machine_add_file(session->machine, image->path, image->address, &placed));
		array_push(&session->placed, placed);
	}
	return NULL;
}

/* The address after an ELF file's name is easily taken for the place of its code. */
static char *advice_on_bias(const struct placed_file *placed, uint64_t bias)
{
	uint64_t own_start = placed->start - bias;

	if (!placed->is_elf)
		return xstrdup("");
	if (!bias)
		return xstrdup(
			"\nif it was loaded elsewhere, add @ADDR, the start of its first mapping");
	if (own_start >= bias)
		return xstrdup("\nan ELF file's @ADDR is added to its own addresses; "
			       "if it ran at those, leave @ADDR out");
	return xasprintf("\nan ELF file's @ADDR is added to its own addresses; "
			 "for its code to start at %#" PRIx64 ", use @%#" PRIx64,
			 bias, bias - own_start);
}

void session_explain_missing_code(const struct session *session, const struct counts *counts)
{
	const struct session_options *options = session->options;
	bool ran_unmapped = false;

	hashmap_for_each(const struct missing_code, missing, &counts->missing)
		ran_unmapped |= missing->key.image == NO_IMAGE;
	if (!ran_unmapped)
		return;
	if (options->raw_pt && !options->images.count)
		notify(options->notifier,
		       "raw trace holds no code; name it with --image FILE[@ADDR]");
	for (size_t i = 0; i < session->placed.count; i++) {
		const struct placed_file *placed = &session->placed.items[i];
		const struct raw_image *image = &options->images.items[i];
		AUTO_FREE char *advice = advice_on_bias(placed, image->address);

		notify(options->notifier,
		       "some trace has no code; --image put that of %s at 0x%" PRIx64 "-0x%" PRIx64
		       "%s",
		       image->path, placed->start, placed->end - 1, advice);
	}
}

static void session_doubt_newer_files(struct session *session)
{
	const struct session_options *options = session->options;
	struct stat status;

	if (!session->bundle && perfdata_is_seekable(session->reader) &&
	    !stat(options->path, &status))
		machine_doubt_files_after(session->machine, status.st_mtim, options->notifier);
}

static struct error *session_open_recording(struct session *session)
{
	const struct session_options *options = session->options;
	struct image_search search = options->search;

	TRY(archive_unpack(options->path, &session->bundle));
	if (session->bundle)
		TRY(archive_open_recording(session->bundle, options->path, PERFDATA_TIME_ORDER,
					   options->notifier, &session->reader));
	else
		TRY(perfdata_open(options->path, PERFDATA_TIME_ORDER, options->notifier,
				  &session->reader));
	if (!search.kcore_directory)
		search.kcore_directory = perfdata_kcore_directory(session->reader);
	if (session->bundle)
		archive_extend_search(session->bundle, &search);
	session->machine = session->host.machine = machine_create(&search);
	session->host.reader = session->reader;
	session_doubt_newer_files(session);
	session->sideband = sideband_create(session->machine, perfdata_metadata(session->reader),
					    options->notifier);
	return NULL;
}

static struct error *session_open_input(struct session *session)
{
	const struct session_options *options = session->options;
	const struct trace_format *bare = trace_format_of_input(options);

	TRY(image_search_check(&options->search));
	if (!bare)
		return session_open_recording(session);
	session->machine = session->host.machine = machine_create(&options->search);
	session->loaded = true;
	session->recording.is_excerpt = true;
	return bare->load_bare_trace(&session->host, options->path, &session->source);
}

struct error *session_open(const struct session_options *options, struct session **opened)
{
	struct session *session = xmalloc(sizeof(*session));

	*session = (struct session){
		.options = options,
		.host = { .notifier = options->notifier,
			  .recording = &session->recording,
			  .switches = &session->switches,
			  .chunks = &session->chunks },
	};
	chunk_store_init(&session->chunks);
	switch_history_init(&session->switches);
	recording_init(&session->recording);
	session->recording.starts_midway =
		options->selection.times.count || options->selection.cpus.ids.count;

	struct error *error = session_open_input(session);

	if (!error)
		error = session_add_images(session);
	if (error)
		session_close(session);
	*opened = error ? NULL : session;
	return error;
}

void session_close(struct session *session)
{
	if (!session)
		return;
	if (session->source)
		session->source->ops->destroy(session->source);
	array_for_each(queue, &session->host.queues) {
		array_deinit(&(*queue)->pieces);
		free(*queue);
	}
	array_deinit(&session->host.queues);
	sideband_destroy(session->sideband);
	array_deinit(&session->placed);
	machine_destroy(session->machine);
	perfdata_close(session->reader);
	recording_deinit(&session->recording);
	switch_history_deinit(&session->switches);
	chunk_store_deinit(&session->chunks);
	bundle_destroy(session->bundle);
	free(session);
}

static struct error *session_take_info(struct session *session, const struct perfdata_record *info)
{
	const struct trace_format *format = trace_format_of_type(info->auxtrace_info.type);

	if (session->source)
		return NULL;
	if (!format) {
		notify(session->options->notifier,
		       "%s has a trace of type %u, which is neither Intel PT nor CoreSight and is left out",
		       perfdata_name(session->reader), info->auxtrace_info.type);
		return NULL;
	}
	TRY(format->create_source(&session->host, info, &session->source));
	if (session->source->snapshot_mode && session->recording.mode == RECORDING_FULL)
		session->recording.mode = RECORDING_SNAPSHOT;
	return NULL;
}

static struct error *session_check_limit(const struct session *session, uint64_t count,
					 uint64_t limit, const char *what)
{
	if (count <= limit)
		return NULL;
	return error_create("%s is over the limit of %s %s", perfdata_name(session->reader),
			    format_count(limit).text, what);
}

static struct error *session_check_limits(const struct session *session)
{
	TRY(session_check_limit(session, machine_thread_count(session->machine),
				SESSION_MAX_THREADS, "threads"));
	TRY(session_check_limit(session, sideband_mapping_count(session->sideband),
				SESSION_MAX_MAPPINGS, "mappings of code"));
	TRY(session_check_limit(session, session->recording.probes.count, SESSION_MAX_PROBES,
				"uprobes"));
	TRY(session_check_limit(session, session->chunks.waiting.count, SESSION_MAX_CHUNKS,
				"pieces of trace"));
	return session_check_limit(session, session->host.queues.count, SESSION_MAX_QUEUES,
				   "traced CPUs or threads");
}

static struct error *session_add_chunk(struct session *session, struct trace_chunk chunk)
{
	uint32_t wanted = session->options->selection.snapshot;

	if (!session->source || (wanted && chunk.snapshot != wanted))
		return NULL;
	return chunk_store_add(&session->chunks, chunk);
}

static struct error *session_take_trace(struct session *session,
					const struct perfdata_record *record)
{
	const struct perfdata_auxtrace *trace = &record->auxtrace;
	const struct snapshot_facts *snapshot = recording_take_trace(&session->recording, trace);

	return session_add_chunk(session, (struct trace_chunk){
						  .data = trace->payload,
						  .offset = trace->offset,
						  .reference = trace->reference,
						  .time = snapshot ? snapshot->time : 0,
						  .snapshot = snapshot ? snapshot->number : 0,
						  .cpu = record->cpu,
						  .tid = record->tid,
						  .is_cut = trace->missing,
					  });
}

static struct error *session_take_sample(struct session *session,
					 const struct perfdata_record *record)
{
	if (!record->sample.aux.size)
		return NULL;
	return session_add_chunk(session, (struct trace_chunk){
						  .data = record->sample.aux,
						  .time = record->time,
						  .snapshot = session->recording.aux_samples,
						  .cpu = record->cpu,
						  .tid = record->tid,
						  .is_sample = true,
					  });
}

/* The end of a round releases the records of the round before it, and so its trace. */
static struct error *session_end_round(struct session *session)
{
	struct chunk_store *chunks = &session->chunks;

	if (!session->source || perfdata_is_seekable(session->reader))
		return NULL;
	sideband_advance(session->sideband, session->recording.span.last);
	TRY(chunk_store_deliver(chunks, chunks->before_last_round, session->source));
	chunks->before_last_round = chunks->waiting.count;
	return NULL;
}

static struct error *session_take(struct session *session, const struct perfdata_record *record)
{
	sideband_take(session->sideband, record);
	recording_take(&session->recording, record);
	if (session->source) {
		switch_history_take(&session->switches, record);
		TRY(session->source->ops->take_record(session->source, record));
	}
	switch (record->type) {
	case PERFDATA_RECORD_AUXTRACE_INFO:
		return session_take_info(session, record);
	case PERFDATA_RECORD_AUXTRACE:
		return session_take_trace(session, record);
	case PERF_RECORD_SAMPLE:
		return session_take_sample(session, record);
	case PERFDATA_RECORD_FINISHED_ROUND:
		return session_end_round(session);
	default:
		return NULL;
	}
}

static struct error *session_check_snapshot(const struct session *session)
{
	const struct recording *recording = &session->recording;
	uint32_t wanted = session->options->selection.snapshot;

	if (!wanted || wanted <= recording->aux_samples)
		return NULL;
	array_for_each(snapshot, &recording->snapshots) {
		if (snapshot->number == wanted)
			return NULL;
	}
	return error_create("%s has no snapshot %u", perfdata_name(session->reader), wanted);
}

static bool session_has_timeless_trace(const struct session *session)
{
	array_for_each(queue, &session->host.queues) {
		if ((*queue)->size && !(*queue)->pieces.items[0].time)
			return !session->source->facts.has_time;
	}
	return false;
}

static struct error *session_end(struct session *session)
{
	session->loaded = true;
	session->recording.incomplete = perfdata_progress(session->reader)->incomplete;
	recording_add_loss(&session->recording, DAMAGE_REASON,
			   perfdata_progress(session->reader)->damaged);
	sideband_advance(session->sideband, UINT64_MAX);
	if (session->recording.lacks_counters)
		notify(session->options->notifier,
		       "%s has more than %s counters; the rest are left out",
		       perfdata_name(session->reader), format_count(SESSION_MAX_COUNTERS).text);
	TRY(session_check_snapshot(session));
	if (!session->source)
		return NULL;
	TRY(chunk_store_deliver(&session->chunks, session->chunks.waiting.count, session->source));
	TRY(session->source->ops->finish(session->source));
	if (session_has_timeless_trace(session) && machine_has_replaced_code(session->machine))
		recording_add_loss(
			&session->recording,
			"code was replaced, and the trace has no time to tell which ran; record with timestamps",
			1);
	return NULL;
}

struct error *session_feed(struct session *session, const struct perfdata_record **record)
{
	*record = NULL;
	if (session->loaded)
		return NULL;
	TRY(perfdata_next(session->reader, record));
	TRY(*record ? session_take(session, *record) : session_end(session));
	return session_check_limits(session);
}

struct error *session_load(struct session *session)
{
	for (const struct perfdata_record *record; !session->loaded;)
		TRY(session_feed(session, &record));
	return NULL;
}
