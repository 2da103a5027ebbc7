/* Lists the packets in the bytes of one unit, for people. ETMv3 and PTM need OpenCSD. */
#pragma once

#include "util/etm/info.h"

struct etm_listed_packet {
	uint64_t offset; /* in the unit's bytes */
	const uint8_t *bytes;
	size_t size;
	const char *name; /* as perf names it: "I_ATOM_F3" */
	const char *text; /* what it says, or "" */
};

typedef void etm_packet_visitor(void *context, const struct etm_listed_packet *packet);

struct etm_lister;

MUST_CHECK struct error *etm_lister_create(const struct etm_unit *unit, etm_packet_visitor *visit,
					   void *context, struct etm_lister **lister);
/* Lists what is left of an unfinished packet. */
void etm_lister_destroy(struct etm_lister *lister);

/* A packet may be split between two calls. */
void etm_lister_push(struct etm_lister *lister, const uint8_t *bytes, size_t size);
