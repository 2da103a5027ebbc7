/* What a sample says beyond its own address: its callers, and the other events of its group. */
#pragma once

#include "util/base/array.h"
#include "util/base/table.h"
#include "util/perfdata/metadata.h"
#include "util/perfdata/record.h"

/* An event, and how often it has happened since its last sample. */
struct sampled_event {
	const struct perfdata_event *event;
	uint64_t period;
};

struct sample_reader {
	ARRAY(uint64_t) chain; /* the sample's address, and then its callers */
	ARRAY(struct sampled_event) events;
	struct table counters; /* the last value of each member of a group */
};

void sample_reader_init(struct sample_reader *reader);
void sample_reader_deinit(struct sample_reader *reader);

/* Fills ->chain. */
void sample_reader_take_chain(struct sample_reader *reader, const struct perfdata_record *record);
/*
 * Fills ->events with the sample's own. If that leads a group that is read with it, as by perf's
 * {A,B}:S, each member that has counted on follows. So it must be given every sample, in order.
 */
void sample_reader_take_events(struct sample_reader *reader,
			       const struct perfdata_metadata *metadata,
			       const struct perfdata_record *record);

bool sample_is_of_guest(const struct perfdata_record *record);
