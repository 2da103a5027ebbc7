/*
 * One OpenCSD decoder, for the bytes of one unit.
 *
 * The library keeps lists and error logs that all decoders share, so only one thread at a time is
 * let into it. The listener is called with that lock held.
 */
#pragma once

#include "util/etm/packet.h"
#include "util/isa/isa.h"

enum opencsd_element_type {
	OPENCSD_RANGE,
	OPENCSD_PATHLESS,   /* instructions ran, but which ones is not told */
	OPENCSD_UNREADABLE, /* there is no code at ->start */
	OPENCSD_EXCEPTION,  /* it returns to ->start, if that is not UINT64_MAX */
	OPENCSD_TRACE_ON,
	OPENCSD_OVERFLOW,
	OPENCSD_BAD_PACKET,
	OPENCSD_CONTEXT,
	OPENCSD_TIMESTAMP,
	OPENCSD_CYCLES,
};

struct opencsd_element {
	enum opencsd_element_type type;
	uint64_t start, end; /* ->end is not included */
	enum isa_mode mode;
	enum branch_kind last; /* what ends a range */
	bool taken;
	struct etm_context context;
	uint64_t value; /* a timestamp, cycles, or an exception's number */
};

/* It wants either packets, or elements and then it supplies code. */
struct opencsd_listener {
	void *context;
	/* @text is "NAME : DESCRIPTION". */
	void (*packet)(void *context, const uint8_t *bytes, size_t size, const char *text);
	void (*element)(void *context, const struct opencsd_element *element);
	size_t (*read_code)(void *context, uint64_t address, uint8_t *bytes, size_t size);
};

struct opencsd;

/* Fails if OpenCSD does not take the unit's configuration, or is not there. */
MUST_CHECK struct error *opencsd_create(const struct etm_unit *unit,
					struct opencsd_listener listener, struct opencsd **opencsd);
/* Delivers what it still holds. */
void opencsd_destroy(struct opencsd *opencsd);

/* A packet may be split between two calls. */
void opencsd_push(struct opencsd *opencsd, const uint8_t *bytes, size_t size);
