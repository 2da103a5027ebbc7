#include "util/etm/decoder.h"

#include "util/base/buffer.h"
#include "util/etm/config.h"
#include "util/etm/foreign.h"
#include "util/etm/native.h"

/*
 * Where a stream can be cut.
 *
 * An A-sync only aligns packets. Hardware may let atoms come before the address and the context
 * that follow it, and a decoder that starts there loses them. A sync point is "whole" if it says
 * all that our decoder needs before the first thing that ran.
 */
struct etm_sync {
	size_t offset;
	/* Up to the packet that makes it whole. 0 if ->offset is just how far none can start. */
	size_t size;
};

enum sync_verdict {
	WHOLE,
	NOT_WHOLE,
	UNDECIDED
};

/* @bytes start with an A-sync. */
static enum sync_verdict judge(const struct etm_config *config, const uint8_t *bytes, size_t size,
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
		if (!etm_learn(config, &packet, &known))
			return NOT_WHOLE;
	}
	return WHOLE;
}

/* Finds the first whole sync point. Fewer than DECODER_MAX_CARRY bytes stay undecided. */
static struct etm_sync etm_find_whole_sync(const struct etm_config *config, const uint8_t *bytes,
					   size_t size)
{
	for (size_t at = 0, used;; at += ETM_ASYNC_SIZE) {
		at += etm_find_async(bytes + at, size - at);
		if (size - at < ETM_ASYNC_SIZE)
			return (struct etm_sync){ .offset = at };

		enum sync_verdict verdict = judge(config, bytes + at, size - at, &used);

		if (verdict != NOT_WHOLE)
			return (struct etm_sync){ .offset = at,
						  .size = verdict == WHOLE ? used : 0 };
	}
}

/* Hardware has at most 1 MiB between sync points, if it was told to have any. */
#define REPLAY_LIMIT (8 * MIB)

struct etm_decoder {
	struct decoder decoder;
	const struct etm_config *config;
	struct etm_native native;
	struct etm_foreign foreign;
	bool is_foreign;
	struct buffer replay; /* from the last A-sync on, unless that is too much */
	/*
	 * What OpenCSD was not given, as it may begin a sync point. It is due if the
	 * stream ends.
	 */
	struct buffer undecided;
};

static struct etm_decoder *etm_decoder_of(struct decoder *decoder)
{
	return container_of(decoder, struct etm_decoder, decoder);
}

static const struct etm_config *etm_config_of(const struct decoder_config *config)
{
	return container_of(config, const struct etm_config, decoder);
}

static struct decoder *create(const struct decoder_config *config, struct walker *walker)
{
	struct etm_decoder *etm = xcalloc(1, sizeof(*etm));

	etm->decoder.walker = walker;
	etm->config = etm_config_of(config);
	etm_native_init(&etm->native, etm->config, walker);
	return &etm->decoder;
}

static void destroy(struct decoder *decoder)
{
	struct etm_decoder *etm = etm_decoder_of(decoder);

	etm_foreign_abandon(&etm->foreign);
	buffer_deinit(&etm->replay);
	buffer_deinit(&etm->undecided);
	free(etm);
}

static void start_foreign(struct etm_decoder *etm)
{
	etm_foreign_start(&etm->foreign, etm->config, etm->decoder.walker);
	etm->is_foreign = true;
}

static void finish_foreign(struct etm_decoder *etm)
{
	etm_foreign_decode(&etm->foreign, etm->undecided.bytes, etm->undecided.size);
	etm->undecided.size = 0;
	etm_foreign_finish(&etm->foreign);
	etm->is_foreign = false;
}

static void keep_for_replay(struct etm_decoder *etm, const uint8_t *bytes, size_t size)
{
	const uint8_t *async = etm->native.last_async;

	if (async) {
		etm->replay.size = 0;
		buffer_append(&etm->replay, async, bytes + size - async);
	} else if (etm->replay.size && etm->replay.size + size <= REPLAY_LIMIT) {
		buffer_append(&etm->replay, bytes, size);
	} else {
		etm->replay.size = 0;
	}
}

static size_t decode_native(struct etm_decoder *etm, const uint8_t *bytes, size_t size)
{
	size_t taken = etm_native_decode(&etm->native, bytes, size);

	etm->decoder.skipped_bytes = etm->native.skipped_bytes;
	keep_for_replay(etm, bytes, taken);
	if (etm->native.gave_up) {
		etm_native_finish(&etm->native);
		if (!etm->replay.size)
			walker_gap(etm->decoder.walker, CAUSE_LOST);
		start_foreign(etm);
		etm_foreign_replay(&etm->foreign, etm->replay.bytes, etm->replay.size);
	}
	return taken;
}

static size_t decode_foreign(struct etm_decoder *etm, const uint8_t *bytes, size_t size)
{
	struct etm_sync sync = etm_find_whole_sync(etm->config, bytes, size);

	etm_foreign_decode(&etm->foreign, bytes, sync.offset);
	etm->undecided.size = 0;
	if (sync.size)
		finish_foreign(etm);
	else
		buffer_append(&etm->undecided, bytes + sync.offset, size - sync.offset);
	return sync.offset;
}

static size_t decode_by_turns(struct etm_decoder *etm, const uint8_t *bytes, size_t size)
{
	size_t taken = 0;
	bool was_foreign;

	do {
		was_foreign = etm->is_foreign;
		taken += (was_foreign ? decode_foreign : decode_native)(etm, bytes + taken,
									size - taken);
	} while (etm->is_foreign != was_foreign);
	return taken;
}

static size_t decode(struct decoder *decoder, const uint8_t *bytes, size_t size)
{
	struct etm_decoder *etm = etm_decoder_of(decoder);

	if (!decoder->stop_at_sync)
		return decode_by_turns(etm, bytes, size);

	/* The sync point's address may be the target of this unit's last branch. */
	struct etm_sync sync = etm_find_whole_sync(etm->config, bytes, size);
	size_t taken = decode_by_turns(etm, bytes, sync.offset + sync.size);

	if (sync.size) {
		etm_native_finish(&etm->native);
		decoder->stopped = true;
	}
	return taken;
}

static size_t decode_all_foreign(struct decoder *decoder, const uint8_t *bytes, size_t size)
{
	struct etm_decoder *etm = etm_decoder_of(decoder);

	if (!etm->is_foreign)
		start_foreign(etm);
	etm_foreign_decode(&etm->foreign, bytes, size);
	return size;
}

static void reset(struct decoder *decoder)
{
	struct etm_decoder *etm = etm_decoder_of(decoder);

	finish_foreign(etm);
	etm_native_finish(&etm->native);
	etm_native_init(&etm->native, etm->config, decoder->walker);
	etm->replay.size = 0;
	decoder->skipped_bytes = 0;
}

static size_t find_sync(const struct decoder_config *config, const uint8_t *bytes, size_t size)
{
	struct etm_sync sync = etm_find_whole_sync(etm_config_of(config), bytes, size);

	return sync.size ? sync.offset : size;
}

static const struct decoder_ops native_ops = {
	.create = create,
	.destroy = destroy,
	.decode = decode,
	.reset = reset,
	.find_sync = find_sync,
};

static const struct decoder_ops foreign_ops = {
	.create = create,
	.destroy = destroy,
	.decode = decode_all_foreign,
	.reset = reset,
};

struct error *etm_config_init(struct etm_config *config, const struct etm_unit *unit,
			      struct etm_clock clock, enum etm_thread_field thread_field)
{
	bool is_native = etm_is_native(unit);
	bool has_timestamps = !is_native || unit->trcconfigr & ETM_CONFIG_TIMESTAMPS;

	*config = (struct etm_config){
		.decoder.ops = is_native ? &native_ops : &foreign_ops,
		.decoder.rules = { .every_branch_has_outcome = true,
				   .return_stack = unit->trcconfigr & ETM_CONFIG_RETURN_STACK,
				   .waits_have_outcome =
					   unit->trcidr2 & ETM_IDR2_WAITS_TAKE_ATOMS },
		.decoder.has_time = has_timestamps && clock.multiplier,
		.decoder.has_cycles = etm_has_cycles(unit),
		.unit = *unit,
		.clock = has_timestamps ? clock : (struct etm_clock){},
		.thread_field = thread_field,
	};
	if (unit->protocol == ETM_PROTOCOL_ETMV4 && !etm_parser_supports(unit))
		return error_create("it traces data or conditional instructions");
	return is_native ? NULL : etm_foreign_check(unit);
}
