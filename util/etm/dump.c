/* Lists the packets of CoreSight trace, for dump. */
#include "util/etm/frame.h"
#include "util/etm/lister.h"
#include "util/etm/snapshot.h"
#include "util/etm/source.h"

/* One buffer of trace, which comes in pieces. */
struct etm_scan {
	struct packet_sink *sink;
	/* By trace id; the caller sets them. Bytes of any other id are skipped. */
	const struct etm_unit *units[ETM_TRACE_ID_COUNT];
	uint8_t id; /* whose bytes are being listed; the caller sets it if there are no frames */

	struct etm_deformatter deformatter;
	struct etm_lister *listers[ETM_TRACE_ID_COUNT];
};

static void etm_scan_init(struct etm_scan *scan, struct packet_sink *sink, enum etm_framing framing)
{
	*scan = (struct etm_scan){ .sink = sink };
	etm_deformatter_init(&scan->deformatter, framing);
}

static void end_streams(struct etm_scan *scan)
{
	for (int id = 0; id < ETM_TRACE_ID_COUNT; id++) {
		if (!scan->listers[id])
			continue;
		scan->id = id;
		etm_lister_destroy(scan->listers[id]);
		scan->listers[id] = NULL;
	}
}

static void etm_scan_deinit(struct etm_scan *scan)
{
	end_streams(scan);
	etm_deformatter_deinit(&scan->deformatter);
}

static void list(void *context, const struct etm_listed_packet *packet)
{
	struct etm_scan *scan = context;

	scan->sink->packet(scan->sink,
			   &(struct listed_packet){ packet->name, packet->text, packet->offset,
						    packet->bytes, packet->size, scan->id });
}

static struct error *push_stream(struct etm_scan *scan, const uint8_t *bytes, size_t size)
{
	struct etm_lister **lister = &scan->listers[scan->id];

	if (!scan->units[scan->id]) {
		scan->sink->skipped_bytes += size;
		return NULL;
	}
	if (!*lister)
		TRY(etm_lister_create(scan->units[scan->id], list, scan, lister));
	etm_lister_push(*lister, bytes, size);
	return NULL;
}

static struct error *empty_streams(struct etm_scan *scan)
{
	for (int id = 0; id < ETM_TRACE_ID_COUNT; id++) {
		struct buffer *stream = &scan->deformatter.streams[id];

		scan->id = id;
		if (stream->size)
			TRY(push_stream(scan, stream->bytes, stream->size));
		stream->size = 0;
	}
	return NULL;
}

static struct error *etm_scan_push(struct etm_scan *scan, const uint8_t *bytes, size_t size)
{
	if (scan->deformatter.framing == ETM_FRAMING_NONE)
		return push_stream(scan, bytes, size);
	for (size_t used = 0; used < size;) {
		used += etm_deformat(&scan->deformatter, bytes + used, size - used);
		TRY(empty_streams(scan));
		if (scan->deformatter.at_barrier)
			end_streams(scan);
	}
	return NULL;
}

static struct error *scan_buffer(struct packet_sink *sink, const struct etm_trace_buffer *buffer,
				 struct source *source, enum etm_framing framing)
{
	CLEANUP(etm_scan_deinit) struct etm_scan scan;
	size_t step = buffer->dstream ? DSTREAM_BLOCK_SIZE : LISTER_PIECE_SIZE;
	size_t trace = buffer->dstream ? DSTREAM_BLOCK_TRACE : step;

	etm_scan_init(&scan, sink, framing);
	array_for_each(unit, &buffer->sources) {
		scan.id = unit->unit.trace_id & ETM_TRACE_ID_MASK;
		scan.units[scan.id] = &unit->unit;
	}
	for (struct cursor piece;;) {
		TRY(packet_sink_read(sink, source, step, &piece));
		if (!cursor_left(&piece))
			return NULL;
		TRY(etm_scan_push(&scan, piece.next, min_u64(cursor_left(&piece), trace)));
	}
}

static struct error *dump_buffer(struct packet_sink *sink, const struct etm_trace_buffer *buffer)
{
	CLEANUP(source_deinit) struct source source;
	enum etm_framing framing = buffer->framing;
	struct cursor start;

	TRY(source_open_regular(&source, buffer->path));
	TRY(source_peek(&source, LISTER_PIECE_SIZE, &start));
	if (framing == ETM_FRAMING_MEMORY)
		framing = etm_detect_framing(start.next, cursor_left(&start));
	sink->file(sink, buffer->path);
	return scan_buffer(sink, buffer, &source, framing);
}

struct error *etm_list_snapshot(struct packet_sink *sink, const char *path)
{
	CLEANUP(etm_snapshot_deinit) struct etm_snapshot snapshot = { 0 };

	TRY(etm_snapshot_read(&snapshot, path));
	array_for_each(buffer, &snapshot.buffers)
		TRY(dump_buffer(sink, buffer));
	return NULL;
}

struct etm_recording_lister {
	struct packet_lister base;
	struct packet_sink *sink;
	struct etm_info info;
	bool is_raw; /* only AUX records say whether the trace is in frames */
	uint8_t piece[LISTER_PIECE_SIZE];
};

static void etm_dump_take_record(struct packet_lister *base, const struct perfdata_record *record)
{
	struct etm_recording_lister *dump = container_of(base, struct etm_recording_lister, base);

	if (record->type == PERF_RECORD_AUX && record->aux.size)
		dump->is_raw = (record->aux.flags & ETM_AUX_FORMAT_MASK) == ETM_AUX_FORMAT_RAW;
	if (record->type != PERF_RECORD_AUX_OUTPUT_HW_ID)
		return;
	array_for_each(unit, &dump->info.units) {
		if (unit->cpu == record->cpu)
			unit->trace_id = etm_hw_id_unpack(record->hardware_id).trace_id;
	}
}

static struct error *etm_dump_list(struct packet_lister *base, const struct perfdata_record *record,
				   const struct perfdata_payload *trace)
{
	struct etm_recording_lister *dump = container_of(base, struct etm_recording_lister, base);
	CLEANUP(etm_scan_deinit) struct etm_scan scan;

	etm_scan_init(&scan, dump->sink, dump->is_raw ? ETM_FRAMING_NONE : ETM_FRAMING_MEMORY);
	array_for_each(unit, &dump->info.units) {
		uint8_t id = unit->trace_id & ETM_TRACE_ID_MASK;

		if (unit->cpu == record->cpu || !scan.units[id])
			scan.units[id] = unit;
		if (unit->cpu == record->cpu || unit == dump->info.units.items)
			scan.id = id;
	}
	for (size_t at = 0, size; at < trace->size && !dump->sink->output->errnum; at += size) {
		size = min_u64(trace->size - at, sizeof(dump->piece));
		TRY(payload_read(trace, at, dump->piece, size));
		TRY(etm_scan_push(&scan, dump->piece, size));
	}
	return NULL;
}

static void etm_dump_destroy(struct packet_lister *base)
{
	struct etm_recording_lister *dump = container_of(base, struct etm_recording_lister, base);

	etm_info_deinit(&dump->info);
	free(dump);
}

struct error *etm_dump_create(struct packet_sink *sink, UNUSED const struct perfdata_reader *reader,
			      const struct perfdata_record *info, struct packet_lister **created)
{
	struct etm_recording_lister *dump = xcalloc(1, sizeof(*dump));
	struct cursor bytes = info->auxtrace_info.words;
	size_t count = cursor_left(&bytes) / sizeof(uint64_t);
	AUTO_FREE uint64_t *words = xcalloc(count, sizeof(*words));

	for (size_t i = 0; i < count; i++)
		words[i] = cursor_u64(&bytes);
	dump->base = (struct packet_lister){ etm_dump_take_record, etm_dump_list, etm_dump_destroy,
					     .needs_aux_record = true };
	dump->sink = sink;
	*created = &dump->base;
	return etm_info_parse(&dump->info, words, count);
}
