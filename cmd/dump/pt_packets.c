#include "cmd/dump/pt_packets.h"

#include "util/pt/packet_text.h"

#define PADS_PER_LINE 16

/* One pass over the bytes at hand. */
struct walk {
	struct pt_scan *scan;
	struct listing *listing;
	const uint8_t *next, *end;
	uint64_t counts[PT_PACKET_TYPES];
};

static void advance(struct walk *walk, size_t size)
{
	walk->next += size;
	walk->scan->offset += size;
}

static void list(struct walk *walk, const char *name, const char *text, size_t size)
{
	struct listed_packet packet = { name,	    text, walk->scan->offset,
					walk->next, size, LISTING_NO_ID };

	listing_packet(walk->listing, &packet);
}

/* Without a PSB, the last bytes stay: they may be the start of one. */
static bool synchronise(struct walk *walk)
{
	size_t size = walk->end - walk->next;
	size_t skipped = pt_find_psb(walk->next, size);

	walk->scan->synchronised = skipped < size;
	walk->scan->context = (struct pt_packet_context){ 0 };
	if (!walk->scan->synchronised)
		skipped -= min_u64(size, PT_PSB_SIZE - 1);
	walk->listing->skipped_bytes += skipped;
	advance(walk, skipped);
	return walk->scan->synchronised;
}

static size_t pad_run(const struct walk *walk)
{
	size_t size = 0;

	while (size < PADS_PER_LINE && walk->next + size < walk->end &&
	       walk->next[size] == PT_OP_PAD)
		size++;
	return size;
}

static void take_packet(struct walk *walk, const struct pt_packet *packet)
{
	size_t size = packet->size;

	if (walk->listing->only_counts) {
		walk->counts[packet->type]++;
	} else {
		if (packet->type == PT_PAD)
			size = pad_run(walk);
		list(walk, pt_packet_name(packet->type),
		     pt_packet_describe(packet, &walk->scan->last_ip).text, size);
	}
	advance(walk, size);
}

static void walk_packets(struct walk *walk)
{
	struct pt_scan *scan = walk->scan;

	while (walk->next < walk->end && (scan->synchronised || synchronise(walk))) {
		struct pt_packet packet;

		switch (pt_packet_parse(&scan->context, walk->next, walk->end - walk->next,
					&packet)) {
		case PT_PARSED:
			take_packet(walk, &packet);
			break;
		case PT_INVALID:
			list(walk, "BAD", "", 1);
			walk->listing->is_damaged = true;
			advance(walk, 1);
			scan->synchronised = false;
			break;
		case PT_TRUNCATED:
			return;
		}
	}
}

void pt_scan_push(struct pt_scan *scan, struct listing *listing, const uint8_t *bytes, size_t size)
{
	CLEANUP(buffer_deinit) struct buffer joined = { 0 };

	if (!size)
		return;
	buffer_append(&joined, scan->rest, scan->rest_size);
	buffer_append(&joined, bytes, size);

	struct walk walk = { scan, listing, joined.bytes, joined.bytes + joined.size, { 0 } };

	walk_packets(&walk);
	scan->rest_size = walk.end - walk.next;
	memcpy(scan->rest, walk.next, scan->rest_size);
	for (int type = 0; type < PT_PACKET_TYPES; type++)
		listing_count_packets(listing, pt_packet_name(type), walk.counts[type]);
}

void pt_scan_restart(struct pt_scan *scan, struct listing *listing, uint64_t offset)
{
	listing->skipped_bytes += scan->rest_size;
	*scan = (struct pt_scan){ .offset = offset };
}
