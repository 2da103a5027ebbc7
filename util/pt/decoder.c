/* Feeds packets to the flow, and finds sync points. */
#include <stdio.h>

#include "util/base/avx2.h"
#include "util/pt/state.h"

static pt_scanner *pt_fastest_scanner(void)
{
#ifdef __x86_64__
	if (cpu_has_avx512())
		return pt_scan_avx512;
	/* Before Zen 3, AMD's pext takes longer than all the rest together. */
	if (cpu_has_avx2() && !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h"))
		return pt_scan_avx2;
#endif
	return pt_scan_plainly;
}

#define TMA_RESERVED_BITS UINT64_C(0xfe00ff0000)

static void pt_decoder_reset(struct decoder *base)
{
	struct pt_decoder *decoder = container_of(base, struct pt_decoder, base);

	*decoder = (struct pt_decoder){
		.base = { .walker = base->walker },
		.config = decoder->config,
		.coarse_scanner = decoder->coarse_scanner,
		.mode = ISA_X86_64,
		.reported_ratio = decoder->reported_ratio,
	};
}

static struct decoder *pt_decoder_create(const struct decoder_config *config, struct walker *walker)
{
	struct pt_decoder *decoder = xcalloc(1, sizeof(*decoder));

	decoder->base.walker = walker;
	decoder->config = container_of(config, struct pt_config, base);
	decoder->coarse_scanner = pt_fastest_scanner();
	pt_decoder_reset(&decoder->base);
	return &decoder->base;
}

static void pt_decoder_destroy(struct decoder *base)
{
	free(container_of(base, struct pt_decoder, base));
}

/* Returns the bytes to skip. What may be the start of a PSB is left for the next call. */
static size_t pt_decoder_seek_sync(struct pt_decoder *decoder, const uint8_t *bytes, size_t size)
{
	const size_t needed = PT_PSB_SIZE + 2;
	size_t offset = pt_find_psb(bytes, size);

	decoder->in_sync = size - offset >= needed;
	if (!decoder->in_sync) {
		offset = size > needed ? size - needed : 0;
		while (offset < size && bytes[offset] != PT_OP_EXTENDED)
			offset++;
	}
	for (size_t i = 0; i < offset && !decoder->was_in_sync; i++)
		decoder->base.skipped_bytes += bytes[i] != PT_OP_PAD;
	decoder->was_in_sync |= decoder->in_sync;
	decoder->context = (struct pt_packet_context){ 0 };
	return offset;
}

/* Erratum SKD007: an OVF may cut a CYC short, which then takes the OVF's first byte as its last. */
static enum pt_parse_result pt_mend_cyc(struct pt_packet *packet, const uint8_t *bytes, size_t size)
{
	if (packet->size == 1 || bytes[packet->size - 1] != PT_OP_EXTENDED)
		return PT_PARSED;
	if (packet->size == size)
		return PT_TRUNCATED;
	if (bytes[packet->size] == PT_EXT_OVF)
		*packet = (struct pt_packet){ .type = PT_OVF, .size = packet->size + 1 };
	return PT_PARSED;
}

/* Erratum SKZ84: in a guest, a TMA may be garbage and one byte too long. Its reserved bits tell. */
static enum pt_parse_result pt_mend_tma(struct pt_packet *packet, size_t size)
{
	if (!(packet->payload & TMA_RESERVED_BITS))
		return PT_PARSED;
	*packet = (struct pt_packet){ .type = PT_PAD, .size = packet->size + 1 };
	return packet->size <= size ? PT_PARSED : PT_TRUNCATED;
}

/* Returns the bytes consumed; 0 if the packet is not all there. */
static size_t pt_decoder_step(struct pt_decoder *decoder, const uint8_t *bytes, size_t size,
			      uint64_t position)
{
	struct pt_packet packet;
	enum pt_parse_result result = pt_packet_parse(&decoder->context, bytes, size, &packet);

	if (result == PT_PARSED && packet.type == PT_CYC && pt_has_erratum(decoder, ERRATUM_SKD007))
		result = pt_mend_cyc(&packet, bytes, size);
	else if (result == PT_PARSED && packet.type == PT_TMA &&
		 pt_has_erratum(decoder, ERRATUM_SKZ84))
		result = pt_mend_tma(&packet, size);
	if (result == PT_TRUNCATED)
		return 0;
	if (result == PT_INVALID) {
		walker_gap(decoder->base.walker, CAUSE_BAD_PACKET);
		decoder->in_sync = false;
		return 1;
	}
	pt_decoder_take(decoder, &packet, position);
	if (decoder->base.walker->state == WALKER_OUT_OF_SYNC && decoder->expected != EXPECT_PSBEND)
		decoder->in_sync = false;
	return packet.size;
}

/* A scan that passes over the time at which the context ends is taken back. */
static size_t pt_decoder_scan_coarsely(struct pt_decoder *decoder, const uint8_t *bytes,
				       size_t size, uint64_t position)
{
	struct walker *walker = decoder->base.walker;

	if (walker_context_end(walker) == UINT64_MAX)
		return decoder->coarse_scanner(decoder, bytes, size, position);

	struct flow_tail tail = walker->queue.tail;
	struct pt_clock clock = decoder->clock;
	uint64_t last_ip = decoder->last_ip;
	size_t used = decoder->coarse_scanner(decoder, bytes, size, position);

	if (!pt_decoder_is_past_context(decoder))
		return used;
	walker->queue.tail = tail;
	decoder->clock = clock;
	decoder->last_ip = last_ip;
	decoder->nears_context_end = true;
	return 0;
}

/* Packets that come in groups, and that no scanner takes, are not worth starting one for. */
static bool pt_stops_scan(const struct pt_decoder *decoder, uint8_t first)
{
	return (first == PT_OP_EXTENDED && !decoder->has_long_tnts) || first == PT_OP_MODE ||
	       (first & PT_OP_IP_MASK) == PT_OP_FUP;
}

/* The size of the packets that start @bytes and say nothing to us: PAD, PIP and VMCS. */
static size_t pt_skip_inert(const struct pt_decoder *decoder, const uint8_t *bytes, size_t size)
{
	size_t used = 0;

	/* The last few bytes are left to the parser, and so is what may end a PEBS block. */
	while (used + sizeof(uint64_t) < size && !decoder->context.block_item_size) {
		uint64_t word = load_le64(bytes + used);

		if (!(uint8_t)word)
			used += word ? (size_t)__builtin_ctzll(word) / 8 : sizeof(word);
		else if ((uint16_t)word == (PT_EXT_PIP << 8 | PT_OP_EXTENDED))
			used += PT_PIP_SIZE;
		else if ((uint16_t)word == (PT_EXT_VMCS << 8 | PT_OP_EXTENDED))
			used += PT_VMCS_SIZE;
		else
			break;
	}
	return used;
}

static size_t pt_decoder_scan(struct pt_decoder *decoder, const uint8_t *bytes, size_t size,
			      uint64_t position)
{
	struct walker *walker = decoder->base.walker;

	if (decoder->expected != EXPECT_NOTHING || decoder->context.block_item_size ||
	    !decoder->config->has_flow || decoder->mode != walker->mode ||
	    pt_stops_scan(decoder, *bytes))
		return 0;

	/* A vector scan is slow to start. Each long TNT stops it, and with a timer each CYC. */
	bool is_coarse = decoder->base.coarse_time && !decoder->nears_context_end &&
			 !decoder->has_long_tnts &&
			 !(walker->timer && decoder->config->base.has_cycles);
	pt_scanner *scan = is_coarse ? pt_decoder_scan_coarsely : pt_scan_plainly;
	size_t used = scan(decoder, bytes, size, position);

	if (flow_tail_is_full(&walker->queue.tail))
		walker_drain(walker);
	return used;
}

static size_t pt_decoder_decode(struct decoder *base, const uint8_t *bytes, size_t size)
{
	struct pt_decoder *decoder = container_of(base, struct pt_decoder, base);
	size_t used = 0;

	while (used < size && !base->stopped) {
		if (!decoder->in_sync) {
			used += pt_decoder_seek_sync(decoder, bytes + used, size - used);
			if (!decoder->in_sync)
				break;
		} else {
			used += pt_skip_inert(decoder, bytes + used, size - used);
			used += pt_decoder_scan(decoder, bytes + used, size - used,
						base->position + used);
		}

		size_t step =
			pt_decoder_step(decoder, bytes + used, size - used, base->position + used);

		if (!step)
			break;
		used += step;
	}
	return used;
}

/* Whether a whole PSB+ starts here that tells all that a new decoder must know. */
static bool pt_is_good_start(const uint8_t *bytes, size_t size)
{
	struct pt_packet_context context = { 0 };
	struct pt_packet packet;
	bool has_state = false;

	for (size_t used = PT_PSB_SIZE; used < size; used += packet.size) {
		if (pt_packet_parse(&context, bytes + used, size - used, &packet) != PT_PARSED)
			return false;
		if (packet.type == PT_PSBEND)
			return has_state;
		if (packet.type == PT_FUP || packet.type == PT_MODE_EXEC)
			has_state = true;
		else if (packet.type != PT_PAD && packet.type != PT_MODE_TSX &&
			 packet.type < PT_TSC)
			return false;
	}
	return false;
}

static size_t pt_find_sync(UNUSED const struct decoder_config *config, const uint8_t *bytes,
			   size_t size)
{
	size_t offset = pt_find_psb(bytes, size);

	while (offset < size && !pt_is_good_start(bytes + offset, size - offset)) {
		offset += PT_PSB_SIZE;
		offset += pt_find_psb(bytes + offset, size - offset);
	}
	return offset;
}

static const struct decoder_ops pt_decoder_ops = {
	.create = pt_decoder_create,
	.destroy = pt_decoder_destroy,
	.decode = pt_decoder_decode,
	.reset = pt_decoder_reset,
	.find_sync = pt_find_sync,
};

void pt_config_init(struct pt_config *config, bool compresses_returns)
{
	*config = (struct pt_config){
		.base = {
			.ops = &pt_decoder_ops,
			.has_cycles = true,
			.stamps_lead = true,
			.rules = {
				.return_stack = compresses_returns,
				.max_deferred_outcomes = round_up_to_power_of_two(PT_LONG_TNT_BITS) - 1,
			},
		},
		.has_flow = true,
		.errata = pt_errata_of(NULL),
	};
}
