/*
 * Where dump sends what it finds. Records, and the packets in each, are either printed as they
 * come or only counted.
 */
#pragma once

#include "util/base/table.h"
#include "util/output/fields.h"
#include "util/perfdata/record.h"

#define LISTING_NO_ID (-1)

struct listed_packet {
	const char *name; /* lasts as long as the listing */
	const char *text;
	uint64_t offset;
	const uint8_t *bytes;
	size_t size;
	int trace_id; /* of a CoreSight unit, or LISTING_NO_ID */
};

struct listing {
	struct output output;
	struct fields fields;
	bool only_counts;
	bool has_started, in_record, in_packets;
	struct table record_counts, packet_counts;
	bool is_damaged; /* the input is cut, or has a bad packet */
	uint64_t trace_bytes;
	uint64_t skipped_bytes; /* PT that no PSB leads to, and CoreSight trace of unknown units */
};

void listing_open(struct listing *listing, bool json, bool only_counts);
/* Ends the list, or prints the counts if they are complete. */
MUST_CHECK struct error *listing_close(struct listing *listing, bool is_complete);

/* What a recording says about itself. It comes last, when a pipe has told all of it. */
void listing_metadata(struct listing *listing, const struct perfdata_metadata *metadata);
/* These start a record, to which the caller may add ->fields unless ->only_counts is set. */
void listing_record(struct listing *listing, const struct perfdata_record *record);
void listing_trace_file(struct listing *listing, const char *path);

void listing_packet(struct listing *listing, const struct listed_packet *packet);
void listing_count_packets(struct listing *listing, const char *name, uint64_t more);
