/*
 * The decoder for one unit's bytes, without frames. It picks between our own and OpenCSD.
 *
 * A unit that ours cannot follow at all is OpenCSD's from the start. For any other, OpenCSD takes
 * over at a packet that ours does not know, as when a thread runs AArch32 code. It first replays
 * the bytes since the last A-sync, so that nothing is lost. Ours takes the stream back at the next
 * whole sync point.
 */
#pragma once

#include "util/etm/config.h"

/* Fails if neither decoder can follow @unit. */
MUST_CHECK struct error *etm_config_init(struct etm_config *config, const struct etm_unit *unit,
					 struct etm_clock clock,
					 enum etm_thread_field thread_field);
