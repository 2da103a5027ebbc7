/*
 * opencsd [--count] INPUT
 *
 * Decodes an Arm snapshot directory, or a full-mode cs_etm perf.data of one process, and prints a
 * line for each range, exception and unreadable address, which starts with its trace id. The
 * last line has the totals; with --count it is the only one, and a source address is one range
 * however many branches it passes, as is OpenCSD's default.
 */
#include <inttypes.h>
#include <stdio.h>

#include "tests/oracle/opencsd/tree.h"
#include "tests/oracle/tool.h"
#include "util/etm/snapshot.h"
#include "util/perfdata/note.h"
#include "util/perfdata/reader.h"

/* A part of a ring, as an AUX or an AUXTRACE record tells of it. */
struct extent {
	int32_t cpu, tid;
	uint64_t offset, size;
	uint64_t flags;
	const uint8_t *bytes;
};

struct recording {
	struct code file;
	struct etm_info info;
	ARRAY(struct code) code;
	ARRAY(void *) saved_code;
	ARRAY(struct extent) runs, pieces;
};

static void decode_buffer(const struct etm_snapshot *snapshot,
			  const struct etm_trace_buffer *buffer, struct tally *tally)
{
	struct tree tree = tree_create(buffer->framing != ETM_FRAMING_NONE, tally);
	struct code trace = map_code(buffer->path, 0, 0, 0);

	array_for_each(source, &buffer->sources)
		tree_add_unit(tree, &source->unit);
	array_for_each(core, &snapshot->cores)
		array_for_each(dump, &core->dumps)
			tree_add_code(tree, map_code(dump->path, dump->offset, dump->size,
						     dump->address));
	tree_decode(tree, trace.bytes, trace.size);
	tree_destroy(tree);
}

static void decode_snapshot(const char *path, struct tally *tally)
{
	CLEANUP(etm_snapshot_deinit) struct etm_snapshot snapshot;

	must(etm_snapshot_read(&snapshot, path));
	array_for_each(buffer, &snapshot.buffers)
		decode_buffer(&snapshot, buffer, tally);
}

static void take_info(struct recording *recording, struct cursor cursor)
{
	size_t count = cursor_left(&cursor) / sizeof(uint64_t);
	AUTO_FREE uint64_t *words = xmemdup(cursor.next, count * sizeof(uint64_t));

	must(etm_info_parse(&recording->info, words, count));
}

static void take_note(struct recording *recording, struct cursor body)
{
	struct note note;

	if (!note_parse(body.next, cursor_left(&body), &note) || note.kind != NOTE_CODE)
		return;
	array_push(&recording->saved_code, xmemdup(note.code.bytes, note.code.size));
	array_push(&recording->code,
		   (struct code){ note.code.address + note.code.offset,
				  *array_last(&recording->saved_code), note.code.size });
}

static void take_record(struct recording *recording, const struct perfdata_record *record)
{
	const struct perfdata_auxtrace *piece = &record->auxtrace;

	switch (record->type) {
	case PERFDATA_RECORD_AUXTRACE_INFO:
		take_info(recording, record->auxtrace_info.words);
		break;
	case NOTE_RECORD_TYPE:
		take_note(recording, record->body);
		break;
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		array_push(&recording->code, map_code(record->mmap.path, record->mmap.file_offset,
						      record->mmap.size, record->mmap.start));
		break;
	case PERF_RECORD_AUX:
		array_push(&recording->runs,
			   (struct extent){ record->cpu, record->tid, record->aux.offset,
					    record->aux.size, record->aux.flags, NULL });
		break;
	case PERFDATA_RECORD_AUXTRACE:
		if (piece->payload.fd < 0)
			errx(1, "only a plain file will do");
		array_push(&recording->pieces,
			   (struct extent){ record->cpu, record->tid, piece->offset,
					    piece->payload.size, 0,
					    recording->file.bytes + piece->payload.offset });
		break;
	}
}

static struct tree create_tree(const struct recording *recording, const struct extent *run,
			       struct tally *tally)
{
	bool framed = (run->flags & ETM_AUX_FORMAT_MASK) == ETM_AUX_FORMAT_FRAMES;
	struct tree tree = tree_create(framed, tally);

	array_for_each(unit, &recording->info.units) {
		if (framed || run->cpu < 0 || unit->cpu == run->cpu) {
			tree_add_unit(tree, unit);
			if (!framed)
				break;
		}
	}
	array_for_each(code, &recording->code)
		tree_add_code(tree, *code);
	return tree;
}

static const uint8_t *find_run(const struct recording *recording, const struct extent *run)
{
	array_for_each(piece, &recording->pieces)
		if ((piece->cpu < 0 ? piece->tid == run->tid : piece->cpu == run->cpu) &&
		    run->offset >= piece->offset &&
		    run->offset + run->size <= piece->offset + piece->size)
			return piece->bytes + (run->offset - piece->offset);
	return NULL;
}

/* One tree serves all runs, so all units of a raw trace must be alike. */
static void decode_runs(const struct recording *recording, struct tally *tally)
{
	struct tree tree = create_tree(recording, recording->runs.items, tally);

	array_for_each(run, &recording->runs) {
		const uint8_t *bytes = find_run(recording, run);

		if (bytes)
			tree_decode(tree, bytes, run->size);
	}
	tree_destroy(tree);
}

static void decode_recording(const char *path, struct tally *tally)
{
	struct recording recording = { .file = map_code(path, 0, 0, 0) };
	struct perfdata_reader *reader;
	const struct perfdata_record *record;

	must(perfdata_open(path, PERFDATA_FILE_ORDER, NULL, &reader));
	for (must(perfdata_next(reader, &record)); record; must(perfdata_next(reader, &record)))
		take_record(&recording, record);
	perfdata_close(reader);
	if (recording.runs.count)
		decode_runs(&recording, tally);
	array_for_each(bytes, &recording.saved_code)
		free(*bytes);
	array_deinit(&recording.saved_code);
	array_deinit(&recording.code);
	array_deinit(&recording.runs);
	array_deinit(&recording.pieces);
	etm_info_deinit(&recording.info);
}

int main(int argc, char **argv)
{
	struct tally tally = { .print = argc == 2 };

	if (argc != 2 && (argc != 3 || strcmp(argv[1], "--count") != 0))
		errx(2, "usage: opencsd [--count] INPUT");
	if (etm_is_snapshot(argv[argc - 1]))
		decode_snapshot(argv[argc - 1], &tally);
	else
		decode_recording(argv[argc - 1], &tally);
	printf("instructions=%" PRIu64 " ranges=%" PRIu64 " exceptions=%" PRIu64
	       " unreadable_addresses=%" PRIu64 "\n",
	       tally.instructions, tally.ranges, tally.exceptions, tally.unreadable_addresses);
	return 0;
}
