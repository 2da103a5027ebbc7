/* Trace that is not in a recording: a file of PT, or the buffers of an Arm snapshot. */
#include "cmd/dump/etm_packets.h"
#include "cmd/dump/inputs.h"
#include "cmd/dump/pt_packets.h"
#include "util/etm/snapshot.h"
#include "util/perfdata/source.h"

/* The next piece is empty at the end, and once nobody reads the listing any more. */
static struct error *next_piece(struct listing *listing, struct source *source, size_t size,
				struct cursor *piece)
{
	TRY(source_peek(source, listing->output.errnum ? 0 : size, piece));
	source_advance(source, cursor_left(piece));
	listing->trace_bytes += cursor_left(piece);
	return NULL;
}

struct error *dump_raw_pt(struct listing *listing, const char *path)
{
	CLEANUP(source_deinit) struct source source;
	struct pt_scan scan = { 0 };
	struct cursor piece;

	TRY(source_open(&source, path));
	listing_trace_file(listing, source.name);
	do {
		TRY(next_piece(listing, &source, DUMP_PIECE_SIZE, &piece));
		pt_scan_push(&scan, listing, piece.next, cursor_left(&piece));
	} while (cursor_left(&piece));
	pt_scan_restart(&scan, listing, 0);
	return NULL;
}

static struct error *scan_buffer(struct listing *listing, const struct etm_trace_buffer *buffer,
				 struct source *source, enum etm_framing framing)
{
	CLEANUP(etm_scan_deinit) struct etm_scan scan;
	size_t step = buffer->dstream ? DSTREAM_BLOCK_SIZE : DUMP_PIECE_SIZE;
	size_t trace = buffer->dstream ? DSTREAM_BLOCK_TRACE : step;

	etm_scan_init(&scan, listing, framing);
	array_for_each(unit, &buffer->sources) {
		scan.id = unit->unit.trace_id & ETM_TRACE_ID_MASK;
		scan.units[scan.id] = &unit->unit;
	}
	for (struct cursor piece;;) {
		TRY(next_piece(listing, source, step, &piece));
		if (!cursor_left(&piece))
			return NULL;
		TRY(etm_scan_push(&scan, piece.next, min_u64(cursor_left(&piece), trace)));
	}
}

static struct error *dump_buffer(struct listing *listing, const struct etm_trace_buffer *buffer)
{
	CLEANUP(source_deinit) struct source source;
	enum etm_framing framing = buffer->framing;
	struct cursor start;

	TRY(source_open_regular(&source, buffer->path));
	TRY(source_peek(&source, DUMP_PIECE_SIZE, &start));
	if (framing == ETM_FRAMING_MEMORY)
		framing = etm_detect_framing(start.next, cursor_left(&start));
	listing_trace_file(listing, buffer->path);
	return scan_buffer(listing, buffer, &source, framing);
}

struct error *dump_arm_snapshot(struct listing *listing, const char *path)
{
	CLEANUP(etm_snapshot_deinit) struct etm_snapshot snapshot = { 0 };

	TRY(etm_snapshot_read(&snapshot, path));
	array_for_each(buffer, &snapshot.buffers)
		TRY(dump_buffer(listing, buffer));
	return NULL;
}
