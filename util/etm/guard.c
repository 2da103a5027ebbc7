#include "util/etm/guard.h"

enum element_kind {
	ELEMENT_ATOM,
	ELEMENT_OTHER_P0, /* an exception, a Q element or a source address: a cancel counts these
			     too */
	ELEMENT_ADDRESS,
	ELEMENT_CONTEXT,
	ELEMENT_LASTING, /* a cancel leaves it */
};

void etm_guard_init(struct etm_guard *guard, const struct etm_unit *unit)
{
	*guard = (struct etm_guard){ .max_speculation = unit->trcidr8 };
	etm_parser_init(&guard->parser, unit);
}

static bool is_p0(enum element_kind kind)
{
	return kind == ELEMENT_ATOM || kind == ELEMENT_OTHER_P0;
}

static void remember(struct etm_guard *guard, enum element_kind kind)
{
	if (guard->count == ETM_GUARD_MEMORY) {
		guard->count = ETM_GUARD_MEMORY / 2;
		memcpy(guard->elements, guard->elements + guard->count, guard->count);
	}
	guard->elements[guard->count++] = kind;
	if (is_p0(kind) && guard->speculation < guard->max_speculation)
		guard->speculation++;
}

static void remember_packet(struct etm_guard *guard, const struct etm_packet *packet)
{
	for (uint32_t i = 0; i < packet->atoms.count; i++)
		remember(guard, ELEMENT_ATOM);
	switch (packet->type) {
	case ETM_PACKET_ASYNC:
	case ETM_PACKET_TRACE_INFO:
	case ETM_PACKET_ATOMS:
	case ETM_PACKET_SPECULATION:
		break;
	case ETM_PACKET_ADDRESS:
		if (packet->has_context)
			remember(guard, ELEMENT_CONTEXT);
		remember(guard, ELEMENT_ADDRESS);
		break;
	case ETM_PACKET_CONTEXT:
	case ETM_PACKET_TRACE_ON:
		remember(guard, ELEMENT_CONTEXT);
		break;
	case ETM_PACKET_EXCEPTION:
	case ETM_PACKET_RESET:
	case ETM_PACKET_Q:
	case ETM_PACKET_SOURCE_ADDRESS:
		remember(guard, ELEMENT_OTHER_P0);
		break;
	case ETM_PACKET_OVERFLOW:
	case ETM_PACKET_DISCARD:
		guard->speculation = 0;
		break;
	default:
		remember(guard, ELEMENT_LASTING);
	}
}

static void cancel(struct etm_guard *guard, uint64_t count)
{
	bool has_lasting = false;

	while (count && guard->count) {
		enum element_kind kind = guard->elements[--guard->count];

		count -= is_p0(kind);
		has_lasting |= kind == ELEMENT_LASTING;
	}
	if (has_lasting)
		remember(guard, ELEMENT_LASTING);
}

/* It removes the addresses after the newest atom, which is safe only if they are the newest. */
static bool mispredict(struct etm_guard *guard)
{
	while (guard->count && guard->elements[guard->count - 1] == ELEMENT_ADDRESS)
		guard->count--;
	for (size_t i = guard->count; i--;)
		if (guard->elements[i] != ELEMENT_CONTEXT && guard->elements[i] != ELEMENT_LASTING)
			return guard->elements[i] == ELEMENT_ATOM;
	return false;
}

static bool admits(struct etm_guard *guard, const struct etm_packet *packet)
{
	/* The address may have its context in a packet before it. */
	if (packet->type == ETM_PACKET_CONTEXT && guard->awaits_address)
		return true;
	if (packet->type == ETM_PACKET_BAD || packet->speculation_depth > guard->max_speculation ||
	    (guard->awaits_address && packet->type != ETM_PACKET_ADDRESS))
		return false;
	guard->awaits_address = packet->type == ETM_PACKET_EXCEPTION ||
				(packet->type == ETM_PACKET_Q && !packet->has_address);
	remember_packet(guard, packet);
	if (packet->type != ETM_PACKET_SPECULATION)
		return true;
	guard->speculation -= min_u64(packet->value, guard->speculation);
	cancel(guard, packet->cancels ? packet->value : 0);
	return guard->max_speculation &&
	       (!packet->mispredicts || (guard->speculation && mispredict(guard)));
}

struct etm_verdict etm_guard_read(struct etm_guard *guard, const uint8_t *bytes, size_t size)
{
	struct etm_verdict verdict = { .skipped = guard->synced ? 0 : etm_find_async(bytes, size) };
	struct etm_packet packet;

	for (size_t at = verdict.skipped; etm_parse(&guard->parser, bytes + at, size - at, &packet);
	     at += packet.size) {
		guard->synced = admits(guard, &packet);
		if (!guard->synced) {
			guard->awaits_address = false;
			guard->speculation = 0;
			verdict.then_bad = true;
			break;
		}
		verdict.admitted += packet.size;
	}
	return verdict;
}
