/* Lists the packets of one stream of Intel PT, which comes in pieces, from its first PSB on. */
#pragma once

#include "cmd/dump/listing.h"
#include "util/pt/packet.h"

/* A zeroed one is at the start of a stream. */
struct pt_scan {
	bool synchronised;
	struct pt_packet_context context;
	uint64_t last_ip;
	uint64_t offset;		  /* of ->rest */
	uint8_t rest[PT_MAX_PACKET_SIZE]; /* the start of a packet that the last piece cut */
	size_t rest_size;
};

void pt_scan_push(struct pt_scan *scan, struct listing *listing, const uint8_t *bytes, size_t size);
/* Ends the stream. What is pushed next starts another, at @offset. */
void pt_scan_restart(struct pt_scan *scan, struct listing *listing, uint64_t offset);
