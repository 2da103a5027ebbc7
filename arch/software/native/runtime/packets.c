#include "arch/software/native/runtime/packets.h"

/* Eight short TNT packets fill a word. */
#define OUTCOMES_PER_WORD (sizeof(uint64_t) * PT_SHORT_TNT_BITS)
#define TNT_OUTCOME_BITS UINT64_C(0x7e7e7e7e7e7e7e7e)
#define TNT_STOP_BITS UINT64_C(0x8080808080808080)

static unsigned int zeros_before(unsigned int outcome_count)
{
	return WORD_BITS - 1 - outcome_count;
}

/* The packets lie at the word's upper end. A partial first one has the outcomes' own stop bit. */
static void lay_out_tnts(struct packet_tables *tables, unsigned int count)
{
	unsigned int full = count / PT_SHORT_TNT_BITS, size = full + !!(count % PT_SHORT_TNT_BITS);
	unsigned int shift = WORD_BITS - 8 * size, zeros = zeros_before(count);

	tables->outcome_bits[zeros] = TNT_OUTCOME_BITS << shift;
	tables->stop_bits[zeros] = (TNT_STOP_BITS & low_bits(8 * full)) << shift;
	tables->tnt_sizes[zeros] = size;
}

void packet_tables_init(struct packet_tables *tables, bool has_fast_pdep)
{
	tables->has_fast_pdep = has_fast_pdep;
	for (unsigned int count = 1; count <= OUTCOMES_PER_WORD; count++)
		lay_out_tnts(tables, count);
	for (unsigned int zeros = 0; zeros <= WORD_BITS; zeros++) {
		enum pt_ip_form form = zeros >= 48 ? PT_IP_UPDATE_16 :
				       zeros >= 32 ? PT_IP_UPDATE_32 :
				       zeros >= 16 ? PT_IP_UPDATE_48 :
						     PT_IP_FULL;

		tables->tip_opcodes[zeros] = PT_OP_TIP | form << PT_IP_FORM_SHIFT;
		tables->tip_sizes[zeros] = 1 + pt_ip_size(form);
	}
}

void packets_encode_entry(struct stream *stream, struct log_entry entry)
{
	stream->next = pt_encode_outcomes(stream->next, entry.outcomes);
	if (entry.target != LOG_NO_TARGET)
		stream->next = pt_encode_target(&stream->pt, stream->next, entry.target);
}

/* pdep spreads six outcomes into each byte, and bswap brings the oldest first. */
ALWAYS_INLINE uint8_t *encode_word(const struct packet_tables *tables, uint8_t *out,
				   uint64_t outcomes, uint64_t zeros)
{
	uint64_t packets =
		__builtin_bswap64(__builtin_ia32_pdep_di(outcomes, tables->outcome_bits[zeros]) |
				  tables->stop_bits[zeros]);

	memcpy(out, &packets, sizeof(packets));
	return out + tables->tnt_sizes[zeros];
}

ALWAYS_INLINE uint8_t *encode_target(const struct packet_tables *tables, uint8_t *out,
				     uint64_t target, uint64_t last_ip)
{
	uint64_t zeros = __builtin_ia32_lzcnt_u64(target ^ last_ip);

	*out = tables->tip_opcodes[zeros];
	memcpy(out + 1, &target, sizeof(target));
	return out + tables->tip_sizes[zeros];
}

/*
 * Only a poll logs no target, and that has a word of outcomes or more. The exception is the poll
 * that answers an alert, and its entry is the last.
 */
static void encode_quickly(const struct packet_tables *tables, struct stream *stream,
			   const struct log_entry *entry, const struct log_entry *last)
{
	const uint64_t zeros_of_word = zeros_before(OUTCOMES_PER_WORD);
	uint64_t last_ip = stream->pt.last_ip;
	uint8_t *out = stream->next;

	for (; entry > last; entry--) {
		uint64_t outcomes = entry->outcomes, target = entry->target;
		uint64_t zeros = __builtin_ia32_lzcnt_u64(outcomes);

		if (unlikely(zeros <= zeros_of_word)) {
			out = encode_word(tables, out, outcomes >> OUTCOMES_PER_WORD,
					  zeros + OUTCOMES_PER_WORD);
			out = encode_word(tables, out, outcomes, zeros_of_word);
			if (target == LOG_NO_TARGET)
				continue;
		} else {
			out = encode_word(tables, out, outcomes, zeros);
		}
		out = encode_target(tables, out, target, last_ip);
		last_ip = target;
	}
	stream->pt.last_ip = last_ip;
	stream->next = out;
}

void packets_encode_log(const struct packet_tables *tables, struct stream *stream,
			const struct log_entry *oldest, const struct log_entry *end)
{
	/* The fast loop can take the last entry too, if that has a target. */
	const struct log_entry *rest = oldest <= end || !tables->has_fast_pdep ?
					       oldest :
					       end + (end[1].target == LOG_NO_TARGET);

	encode_quickly(tables, stream, oldest, rest);
	for (; rest > end; rest--)
		packets_encode_entry(stream, *rest);
}
