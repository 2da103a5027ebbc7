/* The PT decoder's state, which its files share. */
#pragma once

#include "util/pt/decoder.h"
#include "util/pt/packet.h"

/* With coarse time, the walker hears of MTC and CYC no more often than this, in bytes. */
#define PT_COARSE_TIME_DISTANCE 256

/* What the packets so far say that the next FUP or TIP means. */
enum pt_expectation {
	EXPECT_NOTHING, /* a FUP starts an interrupt; a TIP is a branch's target */
	EXPECT_PSBEND,	/* in PSB+: packets tell the state, and are not events */

	/* A FUP that only says where something happened. */
	EXPECT_RESUME_FUP, /* tracing went on after an overflow */
	EXPECT_STATUS_FUP,
	EXPECT_PTWRITE_FUP,
	EXPECT_NOTICE_FUP,
	EXPECT_TRANSACTION_FUP,

	EXPECT_ABORT_FUP,
	/* A TIP or TIP.PGD that says where control went from the last FUP. */
	EXPECT_INTERRUPT_TIP,
	EXPECT_ABORT_TIP,
};

struct pt_decoder {
	struct decoder base;
	const struct pt_config *config;
	bool in_sync;
	bool was_in_sync; /* since the last reset */
	struct pt_packet_context context;
	uint64_t last_ip;
	struct pt_clock clock;
	uint64_t next_time_position; /* see PT_COARSE_TIME_DISTANCE */

	enum pt_expectation expected;
	enum flow_notice notice; /* that waits for its FUP, with its payload */
	uint64_t notice_payload;

	/* These take effect at the next packet with an IP. */
	enum isa_mode mode;
	bool in_transaction;

	uint64_t psb_position;
	uint64_t psb_ip;
	uint8_t reported_ratio;
	/* From the FUP after PSB or OVF, which errata BDM70 and APL12 send with tracing off too. */
	uint64_t doubtful_ip;
};

/* Acts on any packet, which starts at @position in the stream. */
void pt_decoder_take(struct pt_decoder *decoder, const struct pt_packet *packet, uint64_t position);

/*
 * Does the same, faster, for as long as there are only the packets that make up most of a trace.
 * Returns the bytes consumed. It stops some bytes short of @size.
 */
size_t pt_decoder_scan(struct pt_decoder *decoder, const uint8_t *bytes, size_t size,
		       uint64_t position);
