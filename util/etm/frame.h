/*
 * The de-formatter: takes frames apart into one stream of bytes for each trace id.
 *
 * A sink in memory holds whole frames. A capture from a trace port starts anywhere, and has full
 * syncs between frames and half syncs inside them.
 */
#pragma once

#include "util/base/buffer.h"
#include "util/etm/info.h"
#include "util/etm/protocol.h"

/* A DSTREAM probe fills blocks: first with trace, and then with a trailer of its own. */
#define DSTREAM_BLOCK_SIZE 512
#define DSTREAM_BLOCK_TRACE 504

enum etm_framing {
	ETM_FRAMING_NONE, /* one unit's bytes: nothing for the de-formatter to do */
	ETM_FRAMING_MEMORY,
	ETM_FRAMING_PORT,
};

struct etm_deformatter {
	/* The caller empties these. That of the null id stays empty. */
	struct buffer streams[ETM_TRACE_ID_COUNT];
	bool at_barrier; /* the last call stopped after one: no stream goes on from before it */

	enum etm_framing framing;
	uint8_t id;
	uint8_t frame[ETM_FRAME_SIZE]; /* one that is not whole yet */
	size_t filled;
	bool port_aligned;
	uint32_t port_recent; /* the last four bytes */
	/* Copies frames up to the first that has an id in it, and returns how many. */
	size_t (*copy_plain_frames)(const uint8_t *frames, size_t count, uint8_t *data);
};

void etm_deformatter_init(struct etm_deformatter *deformatter, enum etm_framing framing);
void etm_deformatter_deinit(struct etm_deformatter *deformatter);
/* For frames that do not go on from the last ones; @id is in force before them. */
void etm_deformatter_restart(struct etm_deformatter *deformatter, enum etm_framing framing,
			     uint8_t id);

/* Adds the data in @bytes to the streams. Returns how many it took: all, or up to a barrier. */
size_t etm_deformat(struct etm_deformatter *deformatter, const uint8_t *bytes, size_t size);

/* MEMORY or PORT, by the syncs in the first bytes of a capture. */
enum etm_framing etm_detect_framing(const uint8_t *bytes, size_t size);

/* What ->copy_plain_frames is without vector instructions. It writes one byte past its data. */
size_t etm_copy_plain_frames(const uint8_t *frames, size_t count, uint8_t *data);
