/* Lists the packets of one buffer of CoreSight trace, which comes in pieces. */
#pragma once

#include "cmd/dump/listing.h"
#include "util/etm/frame.h"
#include "util/etm/lister.h"

struct etm_scan {
	struct listing *listing;
	/* By trace id; the caller sets them. Bytes of any other id are skipped. */
	const struct etm_unit *units[ETM_TRACE_ID_COUNT];
	uint8_t id; /* whose bytes are being listed; the caller sets it if there are no frames */

	struct etm_deformatter deformatter;
	struct etm_lister *listers[ETM_TRACE_ID_COUNT];
};

void etm_scan_init(struct etm_scan *scan, struct listing *listing, enum etm_framing framing);
void etm_scan_deinit(struct etm_scan *scan);

MUST_CHECK struct error *etm_scan_push(struct etm_scan *scan, const uint8_t *bytes, size_t size);
