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
