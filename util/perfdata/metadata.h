/*
 * What a recording says about itself: its events, and its features.
 *
 * A file has all of it once it is open. A pipe tells it in records, so there it grows as they are
 * read. What is unknown, as the features of an unfinished file are, is NULL, 0 or empty.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/buffer.h"
#include "util/base/cursor.h"
#include "util/base/error.h"
#include "util/base/hashmap.h"
#include "util/perfdata/format.h"

/* It stays at one address for as long as the reader is open. */
struct perfdata_event {
	struct perf_event_attr attr; /* in the host's byte order, cut or zero-filled to our size */
	size_t index;		     /* in ->events */
	char *name;		     /* made from the attr until the recording gives one */
	ARRAY(uint64_t) ids;
};

struct perfdata_build_id {
	char *path;
	uint8_t bytes[PERFDATA_BUILD_ID_SIZE];
	uint8_t size;
	uint8_t cpumode; /* PERF_RECORD_MISC_KERNEL, _USER, ... */
	int32_t pid;	 /* -1 for the host */
};

struct perfdata_metadata {
	ARRAY(struct perfdata_event *) events;
	struct hashmap events_by_id;
	ARRAY(char *) event_names; /* by index; a pipe may give them before the events */

	uint64_t features[PERFDATA_FEATURE_BITS / 64];
	char *hostname;
	char *os_release;
	char *version; /* of the tool that wrote it */
	char *arch;
	char *cpu_description;
	char *cpuid;
	uint32_t cpus_online;
	ARRAY(char *) command_line;
	ARRAY(struct perfdata_build_id) build_ids; /* with those of the BUILD_ID records so far */
	struct buffer tracing_data;		   /* the formats of tracepoints */
	struct buffer bpf_programs; /* BPF_PROG_INFO as it is, if it has our byte order */
};

void perfdata_metadata_init(struct perfdata_metadata *metadata);
void perfdata_metadata_deinit(struct perfdata_metadata *metadata);

/* These three are for the reader. @attr is a whole attr as it is stored, and @ids are u64s. */
MUST_CHECK struct error *perfdata_add_event(struct perfdata_metadata *metadata, struct cursor attr,
					    struct cursor ids);
void perfdata_rename_event(struct perfdata_metadata *metadata, size_t index, const char *name);
void perfdata_set_cpu_of_id(struct perfdata_metadata *metadata, uint64_t id, int32_t cpu);

/* The CPU that the sample id @id was opened on, by the ID_INDEX records so far; or -1. */
int32_t perfdata_cpu_of_id(const struct perfdata_metadata *metadata, uint64_t id);
/* The event that has the sample id @id, or NULL. */
const struct perfdata_event *perfdata_event_by_id(const struct perfdata_metadata *metadata,
						  uint64_t id);
/* The first event of the PMU @type, or NULL. */
const struct perfdata_event *perfdata_event_by_type(const struct perfdata_metadata *metadata,
						    uint32_t type);

static inline bool perfdata_has_feature(const struct perfdata_metadata *metadata, unsigned int bit)
{
	return metadata->features[bit / 64] >> (bit % 64) & 1;
}

/* A perf_event_attr as any writer stored it, and a name for an event that has none. */

/* @bytes are the whole attr, which may be shorter or longer than ours. */
void perfdata_parse_attr(struct cursor bytes, struct perf_event_attr *attr);
/* As perf would name it, with modifiers: "cycles:u". The caller frees it. */
char *perfdata_name_attr(const struct perf_event_attr *attr);

/* The machine code of BPF programs, which perf saves in the feature BPF_PROG_INFO. */
struct perfdata_bpf_program {
	struct cursor addresses, sizes; /* of its functions */
	struct cursor code;		/* of all of them, in a row */
};

bool perfdata_find_bpf_program(const struct perfdata_metadata *metadata, uint32_t id,
			       struct perfdata_bpf_program *program);
/* The code of the next function, or NULL after the last. */
const void *perfdata_next_bpf_function(struct perfdata_bpf_program *program, uint64_t *address,
				       size_t *size);
