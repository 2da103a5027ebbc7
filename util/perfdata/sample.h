/* The parts of records whose layout an event's sample_type decides. */
#pragma once

#include "util/perfdata/record.h"

/* The event of the SAMPLE with @body, or NULL. */
const struct perfdata_event *perfdata_event_of_sample(const struct perfdata_metadata *metadata,
						      struct cursor body);
/* The record has its event. */
void perfdata_parse_sample(struct cursor *body, struct perfdata_record *record);
/* Finds the event of another kernel record, and reads the sample_id at the end of @rest. */
void perfdata_parse_sample_id(const struct perfdata_metadata *metadata, struct cursor rest,
			      struct perfdata_record *record);

/* Takes @count items, where the count comes from the input and may be anything. */
static inline struct cursor take_array(struct cursor *body, uint64_t count, size_t item_size)
{
	return cursor_take(body, min_u64(count, UINT32_MAX) * item_size);
}
