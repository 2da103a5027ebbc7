/*
 * The output stage of a modelled trace unit: libipt's encoder, and all that hardware does to
 * packets on their way out. It gathers TNT bits, defers TIPs behind them, compresses addresses,
 * and puts timing packets and padding in between.
 */
#pragma once

#include <intel-pt.h>

#include "tests/oracle/hardware/random.h"
#include "util/base/array.h"
#include "util/base/buffer.h"

/* The clocks. tests/scenario/support/hardware.py tells decoders the same. */
#define TSC_PER_CRYSTAL_TICK 100
#define MTC_PERIOD 3
#define NOMINAL_RATIO 24

struct port_options {
	bool tsc, mtc, cyc;
	bool long_tnt;
	bool deferred_tips;
	bool loose_addresses; /* any compression that is valid, and not only the shortest */
	bool padding;	      /* at random */
	bool aligned;	      /* padding keeps a packet from crossing into the next word */
};

struct port {
	struct port_options options;
	struct random *random;
	struct buffer trace;
	bool overflowing; /* packets are dropped */

	struct pt_encoder *encoder;
	uint8_t encoded[32];

	struct pt_packet_tnt outcomes;
	ARRAY(uint64_t) deferred;
	uint64_t last_ip;
	bool needs_whole_ip;

	uint64_t tsc;
	uint64_t cycles_counted_at; /* the TSC up to which CYC packets have told the cycles */
	uint8_t ratio;
};

#define PACKET(kind, ...) (&(struct pt_packet){ .type = (kind), .payload = { __VA_ARGS__ } })

/* The port must not move afterwards. */
void port_init(struct port *port, const struct port_options *options, struct random *random);
void port_deinit(struct port *port);

/* These two wait in the port until it is full or another packet forces them out. */
void port_outcome(struct port *port, bool taken);
void port_deferrable_tip(struct port *port, uint64_t ip);
void port_flush(struct port *port);

void port_packet(struct port *port, const struct pt_packet *packet);
/* An @ip of 0 is suppressed. */
void port_ip(struct port *port, enum pt_packet_type type, uint64_t ip);
/* For the packets that are newer than libipt's encoder. */
void port_bytes(struct port *port, const uint8_t *bytes, size_t size);
/* Returns the offset of the PSB. */
size_t port_psb(struct port *port);

/* Lets time pass while the unit is on. */
void port_advance(struct port *port, uint64_t ticks);
/* Lets time pass while it is off. */
void port_skip_to(struct port *port, uint64_t tsc);
/* TSC, TMA and CBR. */
void port_timestamp(struct port *port);
void port_change_frequency(struct port *port, uint8_t ratio);
