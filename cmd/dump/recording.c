/* Lists the records of a perf.data recording, and the packets of the trace in them. */
#include "cmd/common/command.h"
#include "cmd/dump/etm_packets.h"
#include "cmd/dump/inputs.h"
#include "cmd/dump/pt_packets.h"
#include "util/archive/archive.h"
#include "util/base/units.h"
#include "util/perfdata/tracepoints.h"
#include "util/pt/info.h"
#include "util/session/limits.h"
#include "util/session/queue.h"

struct pt_ring {
	uint32_t index;
	uint64_t end; /* the offset after its last payload */
	struct pt_scan scan;
};

struct recording_dump {
	struct listing *listing;
	struct bundle *archive; /* or NULL */
	struct perfdata_reader *reader;
	struct tracepoints *tracepoints;
	uint32_t format; /* enum perfdata_auxtrace_type, or 0 */
	uint8_t *piece;

	struct table pt_rings;
	bool pt_snapshots;

	struct etm_info etm;
	bool etm_raw;
};

static void recording_dump_deinit(struct recording_dump *dump)
{
	table_for_each(struct pt_ring, ring, &dump->pt_rings)
		pt_scan_restart(&ring->scan, dump->listing, 0);
	table_deinit(&dump->pt_rings);
	etm_info_deinit(&dump->etm);
	free(dump->piece);
	tracepoints_destroy(dump->tracepoints);
	perfdata_close(dump->reader);
	bundle_destroy(dump->archive);
}

static struct error *take_info(struct recording_dump *dump,
			       const struct perfdata_auxtrace_info *info)
{
	struct cursor bytes = info->words;
	size_t count = cursor_left(&bytes) / sizeof(uint64_t);
	AUTO_FREE uint64_t *words = xcalloc(count + PT_INFO_FIXED_WORDS, sizeof(*words));

	for (size_t i = 0; i < count; i++)
		words[i] = cursor_u64(&bytes);
	dump->format = info->type;
	dump->pt_snapshots = words[PT_INFO_SNAPSHOT_MODE];
	return info->type == PERFDATA_AUXTRACE_CS_ETM ? etm_info_parse(&dump->etm, words, count) :
							NULL;
}

/* Takes what @record says about how to read the trace. */
static struct error *learn(struct recording_dump *dump, const struct perfdata_record *record)
{
	if (record->type == PERFDATA_RECORD_AUXTRACE_INFO && !dump->format)
		return take_info(dump, &record->auxtrace_info);
	if (record->type == PERF_RECORD_AUX && record->aux.size)
		dump->etm_raw = (record->aux.flags & ETM_AUX_FORMAT_MASK) == ETM_AUX_FORMAT_RAW;
	if (record->type != PERF_RECORD_AUX_OUTPUT_HW_ID)
		return NULL;
	array_for_each(unit, &dump->etm.units) {
		if (unit->cpu == record->cpu)
			unit->trace_id = etm_hw_id_unpack(record->hardware_id).trace_id;
	}
	return NULL;
}

/* Only AUX records say whether CoreSight trace is in frames, and they may come after it. */
static struct error *look_ahead(struct recording_dump *dump)
{
	for (;;) {
		const struct perfdata_record *record;

		/* A fault is reported when the listing gets there. */
		error_destroy(perfdata_next(dump->reader, &record));
		if (!record)
			break;
		TRY(learn(dump, record));
		if (record->type == PERF_RECORD_AUX && record->aux.size)
			break;
		if (record->type == PERF_RECORD_SAMPLE && dump->format != PERFDATA_AUXTRACE_CS_ETM)
			break;
	}
	return perfdata_rewind(dump->reader, PERFDATA_FILE_ORDER);
}

/* Reads the next piece of @trace, and returns its size in *@size. */
static struct error *read_piece(struct recording_dump *dump, const struct perfdata_payload *trace,
				uint64_t offset, size_t *size)
{
	*size = min_u64(trace->size - offset, DUMP_PIECE_SIZE);
	return payload_read(trace, offset, dump->piece, *size);
}

static struct error *list_pt(struct recording_dump *dump, struct pt_scan *scan,
			     const struct perfdata_payload *trace)
{
	for (size_t at = 0, size; at < trace->size && !dump->listing->output.errnum; at += size) {
		TRY(read_piece(dump, trace, at, &size));
		pt_scan_push(scan, dump->listing, dump->piece, size);
	}
	return NULL;
}

/* In a full trace a payload goes on from the ring's last one, less that one's padding. */
static struct error *list_pt_ring(struct recording_dump *dump,
				  const struct perfdata_auxtrace *trace)
{
	struct pt_ring *ring = table_insert(&dump->pt_rings, &trace->index);
	uint64_t padding = ring->end - trace->offset;

	if (dump->pt_rings.count > SESSION_MAX_QUEUES)
		return error_create("%s is over the limit of %s traced CPUs or threads",
				    perfdata_name(dump->reader),
				    format_count(SESSION_MAX_QUEUES).text);
	if (dump->pt_snapshots || padding >= PERFDATA_ALIGNMENT)
		pt_scan_restart(&ring->scan, dump->listing, trace->offset);
	ring->scan.offset = trace->offset - ring->scan.rest_size;
	ring->end = trace->offset + trace->payload.size;
	return list_pt(dump, &ring->scan, &trace->payload);
}

static struct error *list_pt_sample(struct recording_dump *dump,
				    const struct perfdata_payload *trace)
{
	struct pt_scan scan = { 0 };

	TRY(list_pt(dump, &scan, trace));
	pt_scan_restart(&scan, dump->listing, 0);
	return NULL;
}

static struct error *list_etm(struct recording_dump *dump, const struct perfdata_payload *trace,
			      int32_t cpu)
{
	CLEANUP(etm_scan_deinit) struct etm_scan scan;

	etm_scan_init(&scan, dump->listing, dump->etm_raw ? ETM_FRAMING_NONE : ETM_FRAMING_MEMORY);
	array_for_each(unit, &dump->etm.units) {
		uint8_t id = unit->trace_id & ETM_TRACE_ID_MASK;

		if (unit->cpu == cpu || !scan.units[id])
			scan.units[id] = unit;
		if (unit->cpu == cpu || unit == dump->etm.units.items)
			scan.id = id;
	}
	for (size_t at = 0, size; at < trace->size && !dump->listing->output.errnum; at += size) {
		TRY(read_piece(dump, trace, at, &size));
		TRY(etm_scan_push(&scan, dump->piece, size));
	}
	return NULL;
}

static struct error *list_trace(struct recording_dump *dump, const struct perfdata_record *record)
{
	bool is_sample = record->type == PERF_RECORD_SAMPLE;
	const struct perfdata_payload *trace =
		is_sample ? &record->sample.aux : &record->auxtrace.payload;

	if (!trace->size)
		return NULL;
	dump->listing->trace_bytes += trace->size;
	if (dump->format == PERFDATA_AUXTRACE_CS_ETM)
		return list_etm(dump, trace, record->cpu);
	if (dump->format == PERFDATA_AUXTRACE_INTEL_PT)
		return is_sample ? list_pt_sample(dump, trace) :
				   list_pt_ring(dump, &record->auxtrace);
	dump->listing->skipped_bytes += trace->size;
	return NULL;
}

static struct error *list_record(struct recording_dump *dump, const struct perfdata_record *record)
{
	listing_record(dump->listing, record);
	if (record->type == PERF_RECORD_SAMPLE && !dump->listing->only_counts) {
		const char *text = tracepoints_describe(dump->tracepoints, record);

		if (text)
			fields_string(&dump->listing->fields, "trace", text);
	}
	if (record->type == PERF_RECORD_SAMPLE || record->type == PERFDATA_RECORD_AUXTRACE)
		return list_trace(dump, record);
	return learn(dump, record);
}

static struct error *open_input(struct recording_dump *dump, const char *path)
{
	TRY(archive_unpack(path, &dump->archive));
	if (dump->archive)
		return archive_open_recording(dump->archive, path, PERFDATA_FILE_ORDER,
					      &stderr_notifier, &dump->reader);
	return perfdata_open(path, PERFDATA_FILE_ORDER, &stderr_notifier, &dump->reader);
}

struct error *dump_recording(struct listing *listing, const char *path)
{
	CLEANUP(recording_dump_deinit) struct recording_dump dump = { .listing = listing };

	table_init(&dump.pt_rings, sizeof(uint32_t), sizeof(struct pt_ring));
	TRY(open_input(&dump, path));
	perfdata_tie(dump.reader, &listing->output);
	dump.tracepoints = tracepoints_create(perfdata_metadata(dump.reader), NULL);
	dump.piece = xmalloc(DUMP_PIECE_SIZE);
	if (perfdata_is_seekable(dump.reader))
		TRY(look_ahead(&dump));

	while (!listing->output.errnum) {
		const struct perfdata_record *record;

		TRY(perfdata_next(dump.reader, &record));
		if (!record)
			break;
		TRY(list_record(&dump, record));
	}
	listing->is_damaged |= perfdata_progress(dump.reader)->incomplete;
	listing_metadata(listing, perfdata_metadata(dump.reader));
	return NULL;
}
