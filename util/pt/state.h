/* The PT decoder's state, which its files share. */
#pragma once

#include "util/flow/timer.h"
#include "util/pt/decoder.h"
#include "util/pt/packet.h"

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

struct pt_decoder;

/*
 * Does what pt_decoder_take() does, but faster, for as long as there are only the packets that make
 * up most of a trace and the walker's queue is not full. Returns the bytes consumed, which is less
 * than @size. @position is that of the first byte in the stream.
 */
typedef size_t pt_scanner(struct pt_decoder *decoder, const uint8_t *bytes, size_t size,
			  uint64_t position);

struct pt_decoder {
	struct decoder base;
	const struct pt_config *config;
	pt_scanner *coarse_scanner;
	bool has_long_tnts; /* since the last PSB. Only the plain scanner takes them */
	bool in_sync;
	bool was_in_sync; /* since the last reset */
	struct pt_packet_context context;
	uint64_t last_ip;
	struct pt_clock clock;
	uint64_t next_time_position; /* see DECODER_COARSE_TIME_BYTES */
	bool nears_context_end;	     /* so no timing packet may be passed over */

	enum pt_expectation expected;
	enum flow_notice notice; /* that waits for its FUP, with its payload */
	uint64_t notice_payload;

	/* These take effect at the next packet with an IP. */
	enum isa_mode mode;
	bool in_transaction;

	uint64_t psb_position;
	uint64_t psb_ip;
	uint8_t reported_ratio;
};

static inline bool pt_has_erratum(const struct pt_decoder *decoder, enum pt_erratum erratum)
{
	return decoder->config->errata & erratum;
}

/* Acts on any packet, which starts at @position in the stream. */
void pt_decoder_take(struct pt_decoder *decoder, const struct pt_packet *packet, uint64_t position);

/* Whether its clock has reached a time at which the walker's context may change. */
bool pt_decoder_is_past_context(struct pt_decoder *decoder);

/* It needs no special instructions, and takes TNT, PAD, and the three TIPs. */
pt_scanner pt_scan_plainly;
#ifdef __x86_64__
/* These are for coarse time, and take timing packets too. Not every processor runs them. */
pt_scanner pt_scan_avx2, pt_scan_avx512;
#endif
