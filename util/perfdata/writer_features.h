/* What describes a recording, laid out for the start and the end of either form of perf.data. */
#pragma once

#include "util/base/array.h"
#include "util/base/buffer.h"
#include "util/base/error.h"
#include "util/perfdata/format.h"

/* The most that one COMPRESSED record holds. */
#define COMPRESSOR_BATCH_SIZE (60 * KIB)

struct perfdata_event_description {
	const struct perf_event_attr *attr;
	const char *name;
	const char *pmu;     /* or NULL */
	uint32_t group_size; /* of the group that it leads, whose members follow it; or 0 */
	ARRAY(struct perfdata_id_index_entry) ids;
};

/* A string that is NULL is left out. */
struct perfdata_description {
	ARRAY(struct perfdata_event_description) events;
	const char *hostname;
	const char *os_release;
	const char *version;
	const char *machine;
	const char *cpu_name;
	const char *cpu_id;
	uint32_t cpus_available, cpus_online;
	char *const *command_line; /* ends with NULL */
	const struct buffer *tracing_data;
	int compression_level; /* 0 is none */
};

/* The content of each feature; an empty one is absent. */
struct perfdata_features {
	struct buffer sections[PERFDATA_FEATURE_LAST];
};

void perfdata_features_init(struct perfdata_features *features,
			    const struct perfdata_description *description);
void perfdata_features_deinit(struct perfdata_features *features);

/* Appends all of the file form before its data, and gives the header, which is not yet final. */
void perfdata_build_file_start(struct buffer *bytes, const struct perfdata_description *description,
			       struct perfdata_file_header *header);
/* Appends what follows the data that @header describes, and sets its feature bits. */
void perfdata_build_file_end(struct buffer *bytes, const struct perfdata_features *features,
			     struct perfdata_file_header *header);
/* Appends the header of the pipe form, and the records that stand for events and features. */
MUST_CHECK struct error *perfdata_build_pipe_start(struct buffer *bytes,
						   const struct perfdata_description *description,
						   const struct perfdata_features *features);
void perfdata_build_id_index(struct buffer *bytes, const struct perfdata_description *description);

/* Starts a record in @bytes, and returns where, for perfdata_end_record() to pad and size it. */
size_t perfdata_begin_record(struct buffer *bytes, uint32_t type, uint16_t misc);
void perfdata_end_record(struct buffer *bytes, size_t start);
