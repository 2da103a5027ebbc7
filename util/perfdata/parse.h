/* Turns a frame into a record. */
#pragma once

#include "util/perfdata/frame.h"

/* A record, and the memory that it may point to. */
struct parsed_record {
	struct perfdata_record record;
	struct perfdata_build_id build_id;
};

/* @name is that of the file, for errors. */
MUST_CHECK struct error *perfdata_parse_record(const struct perfdata_metadata *metadata,
					       const char *name, const struct record_frame *frame,
					       struct parsed_record *parsed);
/* The path stays in @body. */
void perfdata_parse_build_id(uint16_t misc, struct cursor *body,
			     struct perfdata_build_id *build_id);

/* parse_sample.c */

/* The event of the SAMPLE with @body, or NULL. */
const struct perfdata_event *perfdata_event_of_sample(const struct perfdata_metadata *metadata,
						      struct cursor body);
/* Needs @record's event. */
void perfdata_parse_sample(struct cursor *body, struct perfdata_record *record);
/* Reads the sample id at the end of any other record of the kernel; @rest follows its fields. */
void perfdata_parse_sample_id(const struct perfdata_metadata *metadata, struct cursor rest,
			      struct perfdata_record *record);
