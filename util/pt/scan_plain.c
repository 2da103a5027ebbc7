/* The inner loop of PT decoding, a packet at a time. */
#include "util/pt/state.h"

/* Each of these queues a packet and returns its size, or returns 0 for any other. */

/* Any PADs that follow it within the word are taken too. */
static inline size_t scan_short_tnt(struct flow_queue *queue, struct flow_tail *tail, uint64_t word)
{
	uint8_t first = word;

	flow_queue_add_outcomes(queue, tail, first >> 1, 30 - __builtin_clz(first | 2));
	return 1 + __builtin_ctzll(word >> 8 | UINT64_C(1) << 56) / 8;
}

static inline size_t scan_long_tnt(struct flow_queue *queue, struct flow_tail *tail, uint64_t word)
{
	uint64_t payload = word >> 16;

	if ((uint8_t)(word >> 8) != PT_EXT_TNT_LONG || !payload)
		return 0;
	flow_queue_add_outcomes(queue, tail, payload, 63 - __builtin_clzll(payload));
	return PT_LONG_TNT_SIZE;
}

static inline size_t scan_tip(struct flow_queue *queue, struct flow_tail *tail,
			      const uint8_t *bytes, uint64_t *last_ip)
{
	unsigned int opcode = *bytes & PT_OP_IP_MASK, form = *bytes >> PT_IP_FORM_SHIFT;
	enum target_kind kind = opcode == PT_OP_TIP	? TARGET_BRANCH :
				opcode == PT_OP_TIP_PGE ? TARGET_ENABLE :
				opcode == PT_OP_TIP_PGD ? TARGET_LEAVE :
							  TARGET_NONE;

	if (kind == TARGET_NONE || !pt_ip_size(form))
		return 0;
	*last_ip = pt_ip_expand(*last_ip, form, load_le64(bytes + 1));
	flow_queue_add_target(queue, tail, kind, *last_ip);
	return 1 + pt_ip_size(form);
}

size_t pt_scan_plainly(struct pt_decoder *decoder, const uint8_t *bytes, size_t size,
		       UNUSED uint64_t position)
{
	struct flow_queue *queue = &decoder->base.walker->queue;
	struct flow_tail tail = queue->tail;
	uint64_t last_ip = decoder->last_ip;
	size_t used = 0;

	while (used + PT_MAX_PACKET_SIZE < size && !flow_tail_is_full(&tail)) {
		uint64_t word = load_le64(bytes + used);
		size_t taken = word & 1 ? scan_tip(queue, &tail, bytes + used, &last_ip) :
			       (uint8_t)word == PT_OP_EXTENDED ? scan_long_tnt(queue, &tail, word) :
								 scan_short_tnt(queue, &tail, word);

		if (!taken)
			break;
		used += taken;
	}
	queue->tail = tail;
	decoder->last_ip = last_ip;
	return used;
}
