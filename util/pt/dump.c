/* Lists the packets of Intel PT, for dump. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "util/base/units.h"
#include "util/pt/info.h"
#include "util/pt/packet.h"
#include "util/pt/source.h"
#include "util/trace/limits.h"

/* Intel PT packets for people, with the names that perf gives them. */

/* Returned by value, so that pt_packet_describe(...).text can stand in an argument list. */
struct pt_packet_text {
	char text[96];
};

static const char *const names[PT_PACKET_TYPES] = {
	[PT_PAD] = "PAD",
	[PT_TNT] = "TNT",
	[PT_TIP] = "TIP",
	[PT_TIP_PGE] = "TIP.PGE",
	[PT_TIP_PGD] = "TIP.PGD",
	[PT_FUP] = "FUP",
	[PT_MODE_EXEC] = "MODE.Exec",
	[PT_MODE_TSX] = "MODE.TSX",
	[PT_PSB] = "PSB",
	[PT_PSBEND] = "PSBEND",
	[PT_OVF] = "OVF",
	[PT_TRACESTOP] = "TraceSTOP",
	[PT_TSC] = "TSC",
	[PT_TMA] = "TMA",
	[PT_MTC] = "MTC",
	[PT_CYC] = "CYC",
	[PT_CBR] = "CBR",
	[PT_PIP] = "PIP",
	[PT_VMCS] = "VMCS",
	[PT_MNT] = "MNT",
	[PT_PTW] = "PTWRITE",
	[PT_EXSTOP] = "EXSTOP",
	[PT_MWAIT] = "MWAIT",
	[PT_PWRE] = "PWRE",
	[PT_PWRX] = "PWRX",
	[PT_BBP] = "BBP",
	[PT_BIP] = "BIP",
	[PT_BEP] = "BEP",
	[PT_CFE] = "CFE",
	[PT_EVD] = "EVD",
	[PT_TRIG] = "TRIG",
};

static const char *pt_packet_name(enum pt_packet_type type)
{
	return names[type];
}

PRINTF_LIKE(1, 2) static struct pt_packet_text text_of(const char *format, ...)
{
	struct pt_packet_text result;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(result.text, sizeof(result.text), format, arguments);
	va_end(arguments);
	return result;
}

static unsigned int bits(const struct pt_packet *packet, unsigned int first, unsigned int count)
{
	return packet->payload >> first & low_bits(count);
}

static struct pt_packet_text describe_tnt(uint64_t payload)
{
	struct pt_packet_text result = { 0 };
	int count = 63 - __builtin_clzll(payload);

	for (int i = 0; i < count; i++)
		result.text[i] = payload >> (count - 1 - i) & 1 ? 'T' : 'N';
	return result;
}

static struct pt_packet_text describe_ip(const struct pt_packet *packet, uint64_t *last_ip)
{
	if (packet->detail == PT_IP_SUPPRESSED)
		return text_of("no ip");
	*last_ip = pt_ip_expand(*last_ip, packet->detail, packet->payload);
	return text_of("0x%" PRIx64, *last_ip);
}

static int address_width(uint64_t mode)
{
	if (mode & PT_MODE_EXEC_64)
		return 64;
	return mode & PT_MODE_EXEC_32 ? 32 : 16;
}

/* Power events, PEBS blocks and event trace. */
static struct pt_packet_text describe_event(const struct pt_packet *packet)
{
	switch (packet->type) {
	case PT_PTW:
		return text_of("0x%" PRIx64 " IP:%d", packet->payload, packet->fup_follows);
	case PT_EXSTOP:
	case PT_BEP:
		return text_of("IP:%d", packet->fup_follows);
	case PT_MWAIT:
		return text_of("Hints 0x%x Extensions 0x%x", bits(packet, 0, 8),
			       bits(packet, 32, 2));
	case PT_PWRE:
		return text_of("HW:%u CState:%u Sub-CState:%u", bits(packet, 7, 1),
			       bits(packet, 12, 4), bits(packet, 8, 4));
	case PT_PWRX:
		return text_of("Last CState:%u Deepest CState:%u Wake Reason 0x%x",
			       bits(packet, 4, 4), bits(packet, 0, 4), bits(packet, 8, 4));
	case PT_BBP:
		return text_of("SZ %d-byte Type 0x%x", bits(packet, 7, 1) ? 4 : 8,
			       bits(packet, 0, 5));
	case PT_BIP:
		return text_of("ID 0x%02x Value 0x%" PRIx64, packet->detail, packet->payload);
	case PT_CFE:
		return text_of("IP:%d Type 0x%02x Vector 0x%x", packet->fup_follows,
			       bits(packet, 0, 5), bits(packet, 8, 8));
	case PT_EVD:
		return text_of("Type 0x%02x Payload 0x%" PRIx64, packet->detail, packet->payload);
	default:
		return text_of("0x%" PRIx64, packet->payload);
	}
}

/* What @packet says, or "". An IP is shown whole, by way of *@last_ip, which this keeps. */
static struct pt_packet_text pt_packet_describe(const struct pt_packet *packet, uint64_t *last_ip)
{
	switch (packet->type) {
	case PT_PSB:
	case PT_OVF:
		*last_ip = 0;
		return (struct pt_packet_text){ 0 };
	case PT_PAD:
	case PT_PSBEND:
	case PT_TRACESTOP:
		return (struct pt_packet_text){ 0 };
	case PT_TNT:
		return describe_tnt(packet->payload);
	case PT_TIP:
	case PT_TIP_PGE:
	case PT_TIP_PGD:
	case PT_FUP:
		return describe_ip(packet, last_ip);
	case PT_MODE_EXEC:
		return text_of("IF:%d %d", !!(packet->payload & PT_MODE_EXEC_INTERRUPTS),
			       address_width(packet->payload));
	case PT_MODE_TSX:
		return text_of("TXAbort:%d InTX:%d", !!(packet->payload & PT_MODE_TSX_ABORT),
			       !!(packet->payload & PT_MODE_TSX_ACTIVE));
	case PT_TMA:
		return text_of("CTC 0x%x FC 0x%x", bits(packet, 0, 16), bits(packet, 24, 9));
	case PT_CBR:
		return text_of("0x%x", bits(packet, 0, 8));
	case PT_PIP:
		return text_of("CR3 0x%" PRIx64 " (NR=%u)", packet->payload >> 1 << 5,
			       bits(packet, 0, 1));
	default:
		return describe_event(packet);
	}
}

#define PADS_PER_LINE 16

/* One stream, which comes in pieces and is listed from its first PSB on. It starts out zeroed. */
struct pt_scan {
	bool synchronised;
	struct pt_packet_context context;
	uint64_t last_ip;
	uint64_t offset;		  /* of ->rest */
	uint8_t rest[PT_MAX_PACKET_SIZE]; /* the start of a packet that the last piece cut */
	size_t rest_size;
};

/* One pass over the bytes at hand. */
struct packet_walk {
	struct pt_scan *scan;
	struct packet_sink *sink;
	const uint8_t *next, *end;
	uint64_t counts[PT_PACKET_TYPES];
};

static void advance(struct packet_walk *walk, size_t size)
{
	walk->next += size;
	walk->scan->offset += size;
}

static void list(struct packet_walk *walk, const char *name, const char *text, size_t size)
{
	struct listed_packet packet = { name,	    text, walk->scan->offset,
					walk->next, size, PACKET_NO_TRACE_ID };

	walk->sink->packet(walk->sink, &packet);
}

/* Without a PSB, the last bytes stay: they may be the start of one. */
static bool synchronise(struct packet_walk *walk)
{
	size_t size = walk->end - walk->next;
	size_t skipped = pt_find_psb(walk->next, size);

	walk->scan->synchronised = skipped < size;
	walk->scan->context = (struct pt_packet_context){ 0 };
	if (!walk->scan->synchronised)
		skipped -= min_u64(size, PT_PSB_SIZE - 1);
	walk->sink->skipped_bytes += skipped;
	advance(walk, skipped);
	return walk->scan->synchronised;
}

static size_t pad_run(const struct packet_walk *walk)
{
	size_t size = 0;

	while (size < PADS_PER_LINE && walk->next + size < walk->end &&
	       walk->next[size] == PT_OP_PAD)
		size++;
	return size;
}

static void take_packet(struct packet_walk *walk, const struct pt_packet *packet)
{
	size_t size = packet->size;

	if (walk->sink->count) {
		walk->counts[packet->type]++;
	} else {
		if (packet->type == PT_PAD)
			size = pad_run(walk);
		list(walk, pt_packet_name(packet->type),
		     pt_packet_describe(packet, &walk->scan->last_ip).text, size);
	}
	advance(walk, size);
}

static void walk_packets(struct packet_walk *walk)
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
			walk->sink->is_damaged = true;
			advance(walk, 1);
			scan->synchronised = false;
			break;
		case PT_TRUNCATED:
			return;
		}
	}
}

static void pt_scan_push(struct pt_scan *scan, struct packet_sink *sink, const uint8_t *bytes,
			 size_t size)
{
	CLEANUP(buffer_deinit) struct buffer joined = { 0 };

	if (!size)
		return;
	buffer_append(&joined, scan->rest, scan->rest_size);
	buffer_append(&joined, bytes, size);

	struct packet_walk walk = { scan, sink, joined.bytes, joined.bytes + joined.size, { 0 } };

	walk_packets(&walk);
	scan->rest_size = walk.end - walk.next;
	memcpy(scan->rest, walk.next, scan->rest_size);
	for (int type = 0; type < PT_PACKET_TYPES; type++) {
		if (walk.counts[type])
			sink->count(sink, pt_packet_name(type), walk.counts[type]);
	}
}

/* Ends the stream. What is pushed next starts another, at @offset. */
static void pt_scan_restart(struct pt_scan *scan, struct packet_sink *sink, uint64_t offset)
{
	sink->skipped_bytes += scan->rest_size;
	*scan = (struct pt_scan){ .offset = offset };
}

struct error *pt_list_raw(struct packet_sink *sink, const char *path)
{
	CLEANUP(source_deinit) struct source source;
	struct pt_scan scan = { 0 };
	struct cursor piece;

	TRY(source_open(&source, path));
	sink->file(sink, source.name);
	do {
		TRY(packet_sink_read(sink, &source, LISTER_PIECE_SIZE, &piece));
		pt_scan_push(&scan, sink, piece.next, cursor_left(&piece));
	} while (cursor_left(&piece));
	pt_scan_restart(&scan, sink, 0);
	return NULL;
}

struct listed_ring {
	uint32_t index;
	uint64_t end; /* the offset after its last payload */
	struct pt_scan scan;
};

struct pt_lister {
	struct packet_lister base;
	struct packet_sink *sink;
	const char *name; /* of the recording */
	struct hashmap rings;
	bool has_snapshots;
	uint8_t piece[LISTER_PIECE_SIZE];
};

static struct error *pt_lister_scan(struct pt_lister *lister, struct pt_scan *scan,
				    const struct perfdata_payload *trace)
{
	for (size_t at = 0, size; at < trace->size && !lister->sink->output->errnum; at += size) {
		size = min_u64(trace->size - at, sizeof(lister->piece));
		TRY(payload_read(trace, at, lister->piece, size));
		pt_scan_push(scan, lister->sink, lister->piece, size);
	}
	return NULL;
}

/* In a full trace a payload goes on from the ring's last one, less that one's padding. */
static struct error *pt_lister_list_ring(struct pt_lister *lister,
					 const struct perfdata_auxtrace *trace)
{
	struct listed_ring *ring = hashmap_insert(&lister->rings, &trace->index);
	uint64_t padding = ring->end - trace->offset;

	if (lister->rings.count > SESSION_MAX_QUEUES)
		return error_create("%s is over the limit of %s traced CPUs or threads",
				    lister->name, format_count(SESSION_MAX_QUEUES).text);
	if (lister->has_snapshots || padding >= PERFDATA_ALIGNMENT)
		pt_scan_restart(&ring->scan, lister->sink, trace->offset);
	ring->scan.offset = trace->offset - ring->scan.rest_size;
	ring->end = trace->offset + trace->payload.size;
	return pt_lister_scan(lister, &ring->scan, &trace->payload);
}

static struct error *pt_lister_list(struct packet_lister *base,
				    const struct perfdata_record *record,
				    const struct perfdata_payload *trace)
{
	struct pt_lister *lister = container_of(base, struct pt_lister, base);
	struct pt_scan scan = { 0 };

	if (record->type != PERF_RECORD_SAMPLE)
		return pt_lister_list_ring(lister, &record->auxtrace);
	TRY(pt_lister_scan(lister, &scan, trace));
	pt_scan_restart(&scan, lister->sink, 0);
	return NULL;
}

static void pt_lister_destroy(struct packet_lister *base)
{
	struct pt_lister *lister = container_of(base, struct pt_lister, base);

	hashmap_for_each(struct listed_ring, ring, &lister->rings)
		pt_scan_restart(&ring->scan, lister->sink, 0);
	hashmap_deinit(&lister->rings);
	free(lister);
}

struct error *pt_lister_create(struct packet_sink *sink, const struct perfdata_reader *reader,
			       const struct perfdata_record *info, struct packet_lister **created)
{
	struct pt_lister *lister = xcalloc(1, sizeof(*lister));
	struct cursor words = info->auxtrace_info.words;

	cursor_bytes(&words, PT_INFO_SNAPSHOT_MODE * sizeof(uint64_t));
	lister->base =
		(struct packet_lister){ .list = pt_lister_list, .destroy = pt_lister_destroy };
	lister->sink = sink;
	lister->name = perfdata_name(reader);
	lister->has_snapshots = cursor_u64(&words);
	hashmap_init(&lister->rings, sizeof(uint32_t), sizeof(struct listed_ring));
	*created = &lister->base;
	return NULL;
}
