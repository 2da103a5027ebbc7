#include "util/perfdata/reader.h"

#include <sys/stat.h>
#include <unistd.h>

#include "util/base/file.h"
#include "util/base/units.h"
#include "util/perfdata/deferred.h"
#include "util/perfdata/format.h"
#include "util/perfdata/header.h"
#include "util/perfdata/note.h"
#include "util/perfdata/parse.h"
#include "util/perfdata/time_queue.h"

/* One file of a recording. Only a directory has several. */
struct data_file {
	struct framer framer;
	uint64_t time;	    /* of the last record that had one */
	uint64_t frames;    /* read in this pass */
	uint64_t described; /* frames whose metadata has been taken, in any pass */
};

struct perfdata_reader {
	ARRAY(struct data_file) parts;
	char *kcore_directory;
	struct perfdata_metadata metadata;
	bool features_cut;
	struct notifier notifier;
	bool has_told_of_cut, has_told_of_damage;
	bool awaits_end_note; /* itrace ends what it starts, so a pipe without that end was cut */

	/* The state of a pass. */
	enum perfdata_order order;
	struct data_file *part; /* the one that is being read */
	struct time_queue queue;
	struct deferred_chains deferred;
	struct record_frame frame; /* the last one read */
	/* It is delivered after the records that the queue has released. */
	bool frame_is_due;
	bool ended;	       /* no more frames will be read, but the queue may have some */
	struct error *failure; /* it is reported once the queue is empty */
	struct perfdata_progress progress;
	struct parsed_record parsed;
};

static struct framer *add_part(struct perfdata_reader *reader)
{
	array_push(&reader->parts, (struct data_file){ 0 });
	return &array_last(&reader->parts)->framer;
}

static bool is_directory(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISDIR(status.st_mode);
}

static struct error *too_many_files(void)
{
	return error_create("the recording has more than %u files of records",
			    PERFDATA_MAX_DIRECTORY_FILES);
}

/* After the first come the files that 'perf record --threads' writes, with nothing but records. */
static struct error *open_part(struct perfdata_reader *reader, const char *path, const char *name)
{
	if (reader->parts.count > PERFDATA_MAX_DIRECTORY_FILES)
		return too_many_files();

	struct framer *framer = add_part(reader);

	TRY(source_open_regular(&framer->source, path));
	free(framer->source.name);
	framer->source.name = xstrdup(name);
	if (reader->parts.count == 1)
		return perfdata_read_header(framer, &reader->metadata, &reader->features_cut);
	framer->source.big_endian = reader->parts.items[0].framer.source.big_endian;
	framer->data.size = UINT64_MAX;
	return NULL;
}

static struct error *open_directory(struct perfdata_reader *reader, const char *directory)
{
	AUTO_FREE char *first = xasprintf("%s/data", directory);
	AUTO_FREE char *kcore = xasprintf("%s/kcore_dir", directory);
	AUTO_FREE char *excess = xasprintf("%s.%u", first, PERFDATA_MAX_DIRECTORY_FILES);

	if (access(first, F_OK))
		return error_create("%s is a directory without a recording named data", directory);
	if (!access(excess, F_OK))
		return too_many_files();
	file_allow_many();
	if (is_directory(kcore))
		reader->kcore_directory = xstrdup(kcore);
	TRY(open_part(reader, first, first));
	for (unsigned int number = 0;; number++) {
		AUTO_FREE char *path = xasprintf("%s.%u", first, number);

		if (access(path, F_OK))
			return NULL;
		TRY(open_part(reader, path, path));
	}
}

static struct error *open_file(struct perfdata_reader *reader, const char *path)
{
	struct framer *framer = add_part(reader);

	TRY(source_open(&framer->source, path));
	return perfdata_read_header(framer, &reader->metadata, &reader->features_cut);
}

static void start_pass(struct perfdata_reader *reader, enum perfdata_order order)
{
	const struct framer *first = &reader->parts.items[0].framer;

	reader->order = order;
	reader->part = &reader->parts.items[0];
	reader->frame_is_due = reader->ended = false;
	reader->progress = (struct perfdata_progress){
		.incomplete = first->unfinished || first->cut || reader->features_cut,
	};
}

static void end_pass(struct perfdata_reader *reader)
{
	time_queue_deinit(&reader->queue);
	deferred_chains_deinit(&reader->deferred);
	error_destroy(reader->failure);
	reader->failure = NULL;
}

static struct perfdata_reader *reader_create(const struct notifier *notifier)
{
	struct perfdata_reader *reader = xcalloc(1, sizeof(*reader));

	perfdata_metadata_init(&reader->metadata);
	deferred_chains_init(&reader->deferred);
	if (notifier)
		reader->notifier = *notifier;
	return reader;
}

static struct error *finish_opening(struct perfdata_reader *created, struct error *error,
				    enum perfdata_order order, struct perfdata_reader **reader)
{
	if (error) {
		perfdata_close(created);
		return error;
	}
	start_pass(created, order);
	*reader = created;
	return NULL;
}

struct error *perfdata_open(const char *path, enum perfdata_order order,
			    const struct notifier *notifier, struct perfdata_reader **reader)
{
	struct perfdata_reader *created = reader_create(notifier);
	bool directory = strcmp(path, "-") != 0 && is_directory(path);
	struct error *error = directory ? open_directory(created, path) : open_file(created, path);

	return finish_opening(created, error, order, reader);
}

struct error *perfdata_open_files(const char *name, const char *const *paths, size_t count,
				  enum perfdata_order order, const struct notifier *notifier,
				  struct perfdata_reader **reader)
{
	struct perfdata_reader *created = reader_create(notifier);
	struct error *error = open_part(created, paths[0], name);

	for (size_t i = 1; i < count && !error; i++)
		error = open_part(created, paths[i], name);
	return finish_opening(created, error, order, reader);
}

void perfdata_close(struct perfdata_reader *reader)
{
	if (!reader)
		return;
	end_pass(reader);
	array_for_each(part, &reader->parts)
		framer_deinit(&part->framer);
	array_deinit(&reader->parts);
	perfdata_metadata_deinit(&reader->metadata);
	free(reader->kcore_directory);
	free(reader);
}

struct error *perfdata_rewind(struct perfdata_reader *reader, enum perfdata_order order)
{
	if (!perfdata_is_seekable(reader))
		return error_create("%s is a pipe, which cannot be read twice",
				    perfdata_name(reader));
	end_pass(reader);
	array_for_each(part, &reader->parts) {
		framer_rewind(&part->framer);
		part->time = part->frames = 0;
	}
	start_pass(reader, order);
	return NULL;
}

/* In time order, the files of a directory are read side by side: the one that lags goes next. */
static struct data_file *choose_part(struct perfdata_reader *reader)
{
	struct data_file *chosen = reader->part->framer.ended ? NULL : reader->part;

	if (chosen && reader->order == PERFDATA_FILE_ORDER)
		return chosen;
	array_for_each(part, &reader->parts) {
		if (part->framer.ended)
			continue;
		if (!chosen || (reader->order == PERFDATA_TIME_ORDER && part->time < chosen->time))
			chosen = part;
	}
	return chosen;
}

static void tell_of_cut(struct perfdata_reader *reader)
{
	const struct perfdata_progress *progress = &reader->progress;
	bool unfinished = reader->parts.items[0].framer.unfinished;

	notify(&reader->notifier, "%s %s: kept %s record%s (%s), dropped %s", perfdata_name(reader),
	       unfinished ? "was not finished" : "is cut short",
	       format_count(progress->records).text, plural(progress->records),
	       format_size(progress->kept_bytes).text, format_size(progress->dropped_bytes).text);
	reader->has_told_of_cut = true;
}

static void tell_of_damage(struct perfdata_reader *reader)
{
	struct checksum_reader *checksums = &reader->parts.items[0].framer.checksums;

	if (!reader->progress.incomplete)
		checksum_reader_finish(checksums);
	reader->progress.damaged = checksums->failures;
	if (checksums->failures && !reader->has_told_of_damage)
		notify(&reader->notifier, "%s is damaged: some of its records fail their checksum",
		       perfdata_name(reader));
	reader->has_told_of_damage |= !!checksums->failures;
}

static void reach_end(struct perfdata_reader *reader)
{
	struct perfdata_progress *progress = &reader->progress;

	array_for_each(part, &reader->parts) {
		progress->dropped_bytes += part->framer.dropped_bytes;
		progress->incomplete |= part->framer.cut || part->framer.dropped_bytes;
	}
	progress->incomplete |= reader->awaits_end_note;
	if (progress->incomplete && !reader->has_told_of_cut)
		tell_of_cut(reader);
	tell_of_damage(reader);
	if (reader->queue.disordered)
		notify(&reader->notifier,
		       "%s: some records lie more than %s from their place in time, and stay out of order",
		       perfdata_name(reader), format_size(PERFDATA_MAX_QUEUE_SIZE).text);
	reader->ended = true;
}

static void take_note(struct perfdata_reader *reader, struct cursor body)
{
	bool has_known_end = reader->part->framer.data.size != UINT64_MAX;
	struct note note;

	if (has_known_end || !note_parse(body.next, cursor_left(&body), &note))
		return;
	if (note.kind == NOTE_RECORDING || note.kind == NOTE_END)
		reader->awaits_end_note = note.kind == NOTE_RECORDING;
}

/* Reads ->frame, or reaches the end. */
static struct error *read_frame(struct perfdata_reader *reader)
{
	struct data_file *part;
	uint64_t start;

	do {
		part = choose_part(reader);
		if (!part) {
			reach_end(reader);
			return NULL;
		}
		reader->part = part;
		start = part->framer.source.position;
		TRY(framer_next(&part->framer, &reader->frame));
	} while (part->framer.ended);

	reader->progress.records++;
	reader->progress.kept_bytes += part->framer.source.position - start;
	if (++part->frames <= part->described)
		return NULL;
	part->described = part->frames;
	if (reader->frame.header.type == NOTE_RECORD_TYPE)
		take_note(reader, reader->frame.body);
	return error_wrap(perfdata_take_description(&reader->metadata, &reader->frame), "%s",
			  part->framer.source.name);
}

static struct error *parse(struct perfdata_reader *reader, const struct record_frame *frame)
{
	return perfdata_parse_record(&reader->metadata, reader->part->framer.source.name, frame,
				     &reader->parsed);
}

/* Reads a frame, and either queues it or makes it due. */
static struct error *sort_frame(struct perfdata_reader *reader)
{
	TRY(read_frame(reader));
	if (reader->ended)
		return NULL;
	TRY(parse(reader, &reader->frame));

	const struct perfdata_record *record = &reader->parsed.record;

	deferred_chains_collect(&reader->deferred, record);
	if (record->time && record->time != UINT64_MAX) {
		reader->part->time = record->time;
		time_queue_add(&reader->queue, record->time, &reader->frame);
		return NULL;
	}
	/*
	 * A sample without a time must wait for its user chain too, and the rest keep
	 * their order.
	 */
	if (reader->deferred.in_use && record->type < PERFDATA_RECORD_FIRST_USER) {
		time_queue_add(&reader->queue, reader->queue.newest, &reader->frame);
		return NULL;
	}
	/* A round says nothing about the other files of a directory. */
	if (record->type == PERFDATA_RECORD_FINISHED_ROUND && reader->parts.count == 1)
		time_queue_finish_round(&reader->queue);
	reader->frame_is_due = true;
	return NULL;
}

/* Whether the oldest record in the queue is a sample whose user chain may still come. */
static bool awaits_user_chain(struct perfdata_reader *reader)
{
	const struct record_frame *oldest = time_queue_peek(&reader->queue);

	if (likely(!reader->deferred.in_use) || !oldest || reader->ended)
		return false;
	/* It was parsed without an error before it was queued. */
	error_destroy(parse(reader, oldest));
	return deferred_chains_lack(&reader->deferred, &reader->parsed.record);
}

/* A failure waits until the records before it have left the queue. */
static const struct record_frame *next_in_time(struct perfdata_reader *reader)
{
	for (;;) {
		const struct record_frame *frame =
			time_queue_take(&reader->queue, awaits_user_chain(reader));

		if (frame || reader->ended)
			return frame;
		if (reader->frame_is_due) {
			reader->frame_is_due = false;
			return &reader->frame;
		}
		reader->failure = sort_frame(reader);
		reader->ended |= reader->failure != NULL;
		if (reader->ended)
			time_queue_release_all(&reader->queue);
	}
}

static const struct record_frame *next_in_file(struct perfdata_reader *reader)
{
	if (!reader->ended)
		reader->failure = read_frame(reader);
	reader->ended |= reader->failure != NULL;
	return reader->ended ? NULL : &reader->frame;
}

static struct error *join_user_chain(struct perfdata_reader *reader,
				     const struct record_frame *frame)
{
	const struct record_frame *joined =
		deferred_chains_join(&reader->deferred, frame, &reader->parsed.record);

	return joined ? parse(reader, joined) : NULL;
}

struct error *perfdata_next(struct perfdata_reader *reader, const struct perfdata_record **record)
{
	const struct record_frame *frame =
		reader->order == PERFDATA_TIME_ORDER ? next_in_time(reader) : next_in_file(reader);

	*record = NULL;
	if (!frame) {
		struct error *failure = reader->failure;

		reader->failure = NULL;
		return failure;
	}
	TRY(parse(reader, frame));
	if (reader->order == PERFDATA_TIME_ORDER)
		TRY(join_user_chain(reader, frame));
	*record = &reader->parsed.record;
	return NULL;
}

void perfdata_tie(struct perfdata_reader *reader, struct output *output)
{
	reader->parts.items[0].framer.source.output = output;
}

bool perfdata_is_seekable(const struct perfdata_reader *reader)
{
	return reader->parts.items[0].framer.source.seekable;
}

const struct perfdata_metadata *perfdata_metadata(const struct perfdata_reader *reader)
{
	return &reader->metadata;
}

const struct perfdata_progress *perfdata_progress(const struct perfdata_reader *reader)
{
	return &reader->progress;
}

const char *perfdata_name(const struct perfdata_reader *reader)
{
	return reader->parts.items[0].framer.source.name;
}

const char *perfdata_kcore_directory(const struct perfdata_reader *reader)
{
	return reader->kcore_directory;
}
