#include "util/etm/lister.h"

#include <inttypes.h>

#include "util/base/buffer.h"
#include "util/etm/opencsd.h"
#include "util/etm/packet.h"

/* Bytes before a sync point are listed in rows of this many. */
#define UNSYNCED_ROW 16

struct etm_lister {
	etm_packet_visitor *visit;
	void *context;
	uint64_t offset;
	struct etm_parser parser;
	bool synced;
	struct buffer pending;
	struct buffer text;
	struct opencsd *opencsd; /* lists instead, if it is there */
};

static void list(struct etm_lister *lister, const uint8_t *bytes, size_t size, const char *name,
		 const char *text)
{
	struct etm_listed_packet packet = { lister->offset, bytes, size, name, text };

	lister->visit(lister->context, &packet);
	lister->offset += size;
}

static void describe_context(struct buffer *text, const struct etm_context *context)
{
	buffer_printf(text, " EL%u %s %s", context->level, context->aarch64 ? "AArch64" : "AArch32",
		      context->non_secure ? "non-secure" : "secure");
	if (context->has_vmid)
		buffer_printf(text, " vmid=%#" PRIx32, context->vmid);
	if (context->has_id)
		buffer_printf(text, " context-id=%#" PRIx32, context->id);
}

static void describe_atoms(struct buffer *text, struct etm_atoms atoms)
{
	buffer_append(text, " ", 1);
	for (unsigned int left = atoms.count; left--;)
		buffer_append(text, atoms.outcomes >> left & 1 ? "E" : "N", 1);
}

static const char *value_name(enum etm_packet_type type)
{
	switch (type) {
	case ETM_PACKET_TRACE_INFO:
		return "flags";
	case ETM_PACKET_EXCEPTION:
		return "type";
	case ETM_PACKET_TIMESTAMP:
		return "time";
	case ETM_PACKET_REMARK:
		return "value";
	default:
		return "count";
	}
}

static const char *describe(struct buffer *text, const struct etm_packet *packet)
{
	text->size = 0;
	if (packet->atoms.count)
		describe_atoms(text, packet->atoms);
	if (packet->has_address)
		buffer_printf(text, " 0x%" PRIx64 "%s", packet->address,
			      packet->thumb ? " T32" : "");
	if (packet->has_context)
		describe_context(text, &packet->context);
	if (packet->has_value)
		buffer_printf(text, " %s=0x%" PRIx64, value_name(packet->type), packet->value);
	if (packet->address_is_target)
		buffer_printf(text, " at-branch-target");
	if (packet->has_cycles)
		buffer_printf(text, " cycles=%" PRIu32, packet->cycles);
	return text->size ? buffer_string(text) + 1 : "";
}

/* These two return how many bytes they listed, which is 0 if they need more. */
static size_t list_packet(struct etm_lister *lister, const uint8_t *bytes, size_t size)
{
	struct etm_packet packet;

	if (!etm_parse(&lister->parser, bytes, size, &packet))
		return 0;
	lister->synced = packet.type != ETM_PACKET_BAD;
	list(lister, bytes, packet.size, packet.name, describe(&lister->text, &packet));
	return packet.size;
}

static size_t list_unsynced(struct etm_lister *lister, const uint8_t *bytes, size_t size)
{
	size_t window = min_u64(size, UNSYNCED_ROW + ETM_ASYNC_SIZE);
	size_t skipped = min_u64(etm_find_async(bytes, window), UNSYNCED_ROW);

	if (!skipped)
		return list_packet(lister, bytes, size);
	list(lister, bytes, skipped, "I_NOT_SYNC", "");
	return skipped;
}

static void list_foreign_packet(void *context, const uint8_t *bytes, size_t size, const char *text)
{
	size_t name_length = strcspn(text, " :");
	AUTO_FREE char *name = xstrndup(text, name_length);

	list(context, bytes, size, name, text + name_length + strspn(text + name_length, " :"));
}

struct error *etm_lister_create(const struct etm_unit *unit, etm_packet_visitor *visit,
				void *context, struct etm_lister **lister)
{
	*lister = xcalloc(1, sizeof(**lister));
	(*lister)->visit = visit;
	(*lister)->context = context;
	etm_parser_init(&(*lister)->parser, unit);
	if (etm_parser_supports(unit))
		return NULL;

	struct opencsd_listener listener = { .context = *lister, .packet = list_foreign_packet };
	struct error *error = opencsd_create(unit, listener, &(*lister)->opencsd);

	if (error) {
		free(*lister);
		*lister = NULL;
	}
	return error;
}

void etm_lister_destroy(struct etm_lister *lister)
{
	if (!lister)
		return;
	opencsd_destroy(lister->opencsd);
	/* Zeros at the end are padding. */
	if (etm_find_async(lister->pending.bytes, lister->pending.size))
		list(lister, lister->pending.bytes, lister->pending.size, "I_INCOMPLETE_EOT", "");
	buffer_deinit(&lister->pending);
	buffer_deinit(&lister->text);
	free(lister);
}

void etm_lister_push(struct etm_lister *lister, const uint8_t *bytes, size_t size)
{
	struct buffer *pending = &lister->pending;
	size_t at = 0;

	if (lister->opencsd) {
		opencsd_push(lister->opencsd, bytes, size);
		return;
	}
	buffer_append(pending, bytes, size);
	for (size_t listed = 1; listed && at < pending->size; at += listed)
		listed = (lister->synced ? list_packet : list_unsynced)(lister, pending->bytes + at,
									pending->size - at);
	buffer_consume(pending, at);
}
