#include "util/etm/sync.h"

enum knowledge {
	KNOWS_HISTORY = 1 << 0,
	KNOWS_ADDRESS = 1 << 1,
	KNOWS_CONTEXT = 1 << 2,
	KNOWS_TIME = 1 << 3,
	KNOWS_ALL = (1 << 4) - 1,
};

enum verdict {
	WHOLE,
	NOT_WHOLE,
	UNDECIDED
};

/* Returns false for a packet that a decoder which lacks some knowledge would get wrong. */
static bool learn(const struct etm_config *config, const struct etm_packet *packet,
		  unsigned int *known)
{
	if (!(*known & KNOWS_HISTORY)) {
		*known |= packet->type == ETM_PACKET_TRACE_INFO ? KNOWS_HISTORY : 0;
		return packet->type == ETM_PACKET_ASYNC ||
		       (packet->type == ETM_PACKET_TRACE_INFO &&
			!(packet->value & ETM_INFO_FLAG_IN_TRANSACTION));
	}
	switch (packet->type) {
	case ETM_PACKET_TRACE_ON:
		*known &= ~KNOWS_ADDRESS;
		return true;
	case ETM_PACKET_TIMESTAMP:
		*known |= KNOWS_TIME;
		return true;
	case ETM_PACKET_ADDRESS:
	case ETM_PACKET_CONTEXT:
		*known |= packet->has_address ? KNOWS_ADDRESS : 0;
		if (packet->has_context && etm_context_is_whole(config, &packet->context))
			*known |= KNOWS_CONTEXT;
		return !packet->thumb && (!packet->has_context || packet->context.aarch64);
	default:
		return packet->type == ETM_PACKET_REMARK || packet->type == ETM_PACKET_CYCLE_COUNT;
	}
}

/* @bytes start with an A-sync. */
static enum verdict judge(const struct etm_config *config, const uint8_t *bytes, size_t size,
			  size_t *used)
{
	size_t limit = min_u64(size, DECODER_MAX_CARRY);
	unsigned int known = config->clock.multiplier ? 0 : KNOWS_TIME;
	struct etm_parser parser;
	struct etm_packet packet;

	etm_parser_init(&parser, &config->unit);
	for (*used = 0; known != KNOWS_ALL; *used += packet.size) {
		if (!etm_parse(&parser, bytes + *used, limit - *used, &packet))
			return limit < DECODER_MAX_CARRY ? UNDECIDED : NOT_WHOLE;
		if (!learn(config, &packet, &known))
			return NOT_WHOLE;
	}
	return WHOLE;
}

struct etm_sync etm_find_whole_sync(const struct etm_config *config, const uint8_t *bytes,
				    size_t size)
{
	for (size_t at = 0, used;; at += ETM_ASYNC_SIZE) {
		at += etm_find_async(bytes + at, size - at);
		if (size - at < ETM_ASYNC_SIZE)
			return (struct etm_sync){ .offset = at };

		enum verdict verdict = judge(config, bytes + at, size - at, &used);

		if (verdict != NOT_WHOLE)
			return (struct etm_sync){ .offset = at,
						  .size = verdict == WHOLE ? used : 0 };
	}
}
