/*
 * Writes ETMv4 instruction trace for A64 code at EL0, as a unit does that has no speculation, no
 * return stack and no context ids.
 *
 * Each function writes at @out and returns the end of what it wrote.
 */
#pragma once

#include "util/base/common.h"
#include "util/etm/protocol.h"

/* The identification registers of such a unit. */
#define ETM_ENCODER_TRCIDR0 0x28000ea1u /* 64-bit timestamps; no Q elements */
#define ETM_ENCODER_TRCIDR1 0x4100f403u /* Arm, ETMv4.0 */
#define ETM_ENCODER_TRCIDR2 0x00000488u /* 64-bit addresses; wfi and wfe take no atom */

struct etm_encoder {
	uint64_t addresses[ETM_ADDRESS_HISTORY]; /* the newest first */
	uint64_t time;
	bool has_time; /* a timestamp was written since the last sync point */
};

/* A-sync and Trace Info. etm_encode_position() must come before the next atom. */
uint8_t *etm_encode_sync(struct etm_encoder *encoder, uint8_t *out);
uint8_t *etm_encode_trace_on(uint8_t *out);
/* A packet that says nothing. Ignore packets came only with ETMv4.3. */
uint8_t *etm_encode_filler(uint8_t *out);
/* The next instruction's whole address, with its context. */
uint8_t *etm_encode_position(struct etm_encoder *encoder, uint8_t *out, uint64_t address);
uint8_t *etm_encode_time(struct etm_encoder *encoder, uint8_t *out, uint64_t time);

/* @atoms has any number of bits, 1 for E, oldest highest, under a stop bit. */
uint8_t *etm_encode_atoms(uint8_t *out, uint64_t atoms);
/* Where an indirect branch went, after its atom. */
uint8_t *etm_encode_target(struct etm_encoder *encoder, uint8_t *out, uint64_t address);
/* All before @address has run. It needs nothing from earlier packets. */
uint8_t *etm_encode_exception(struct etm_encoder *encoder, uint8_t *out, enum etm_exception type,
			      uint64_t address);
