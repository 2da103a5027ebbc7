/* The inner loop of PT decoding, a packet at a time. */
#include "util/pt/state.h"

size_t pt_scan_plainly(struct pt_decoder *decoder, const uint8_t *bytes, size_t size,
		       UNUSED uint64_t position)
{
	struct flow_queue *queue = &decoder->base.walker->queue;
	struct flow_tail tail = queue->tail;
	uint64_t last_ip = decoder->last_ip;
	size_t used = 0;

	while (used + PT_MAX_PACKET_SIZE < size && !flow_tail_is_full(&tail)) {
		uint8_t first = bytes[used];
		unsigned int form = first >> PT_IP_FORM_SHIFT;

		if (!(first & 1) && first != PT_OP_EXTENDED) {
			flow_queue_add_outcomes(queue, &tail, first >> 1,
						30 - __builtin_clz(first | 2));
			used++;
		} else if ((first & PT_OP_IP_MASK) == PT_OP_TIP && pt_ip_size(form)) {
			last_ip = pt_ip_expand(last_ip, form, load_le64(bytes + used + 1));
			flow_queue_add_target(queue, &tail, last_ip);
			used += 1 + pt_ip_size(form);
		} else {
			break;
		}
	}
	queue->tail = tail;
	decoder->last_ip = last_ip;
	return used;
}
