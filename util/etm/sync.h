/*
 * Where a stream can be cut.
 *
 * An A-sync only aligns packets. Hardware may let atoms come before the address and the context
 * that follow it, and a decoder that starts there loses them. A sync point is "whole" if it says
 * all that our decoder needs before the first thing that ran.
 */
#pragma once

#include "util/etm/config.h"

struct etm_sync {
	size_t offset;
	/* Up to the packet that makes it whole. 0 if ->offset is just how far none can start. */
	size_t size;
};

/* Finds the first whole sync point. Fewer than DECODER_MAX_CARRY bytes stay undecided. */
struct etm_sync etm_find_whole_sync(const struct etm_config *config, const uint8_t *bytes,
				    size_t size);
