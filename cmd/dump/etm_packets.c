#include "cmd/dump/etm_packets.h"

void etm_scan_init(struct etm_scan *scan, struct listing *listing, enum etm_framing framing)
{
	*scan = (struct etm_scan){ .listing = listing };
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

void etm_scan_deinit(struct etm_scan *scan)
{
	end_streams(scan);
	etm_deformatter_deinit(&scan->deformatter);
}

static void list(void *context, const struct etm_listed_packet *packet)
{
	struct etm_scan *scan = context;

	listing_packet(scan->listing,
		       &(struct listed_packet){ packet->name, packet->text, packet->offset,
						packet->bytes, packet->size, scan->id });
}

static struct error *push_stream(struct etm_scan *scan, const uint8_t *bytes, size_t size)
{
	struct etm_lister **lister = &scan->listers[scan->id];

	if (!scan->units[scan->id]) {
		scan->listing->skipped_bytes += size;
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

struct error *etm_scan_push(struct etm_scan *scan, const uint8_t *bytes, size_t size)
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
