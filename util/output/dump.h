/*
 * Where dump sends what it finds. Records, and the packets in each, are either printed as they
 * come or only counted.
 */
#pragma once

#include "util/base/hashmap.h"
#include "util/output/fields.h"
#include "util/trace/format.h"

/* It does not move once it is initialised. */
struct dump_listing {
	struct packet_sink sink;
	struct output *output;
	struct fields fields;
	bool only_counts;
	bool has_started, in_record, in_packets;
	struct hashmap record_counts, packet_counts;
};

void dump_listing_init(struct dump_listing *listing, struct output *output, bool json,
		       bool only_counts);
/* Ends the list, or prints the counts if they are complete, and frees the listing. */
void dump_listing_finish(struct dump_listing *listing, bool is_complete);

/* What a recording says about itself. It comes last, when a pipe has told all of it. */
void dump_listing_metadata(struct dump_listing *listing, const struct perfdata_metadata *metadata);
/* Starts a record, to which the caller may add ->fields unless ->only_counts is set. */
void dump_listing_record(struct dump_listing *listing, const struct perfdata_record *record);
